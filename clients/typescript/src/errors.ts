export type ErrorCode =
  | "invalid_request"
  | "invalid_filter"
  | "invalid_vector"
  | "dimension_mismatch"
  | "embedding_space_mismatch"
  | "unstorable_memory"
  | "unsafe_memory_configuration"
  | "not_found"
  | "conflict"
  | "rejected"
  | "too_large"
  | "quota_exceeded"
  | "unauthorized"
  | "unsupported"
  | "unavailable"
  | "corrupt";

/** Every failure but an abort, with one of the protocol's stable codes. */
export class MemorydError extends Error {
  override name = "MemorydError";
  /** Of a write whose outcome is unknown. Sent again under this key, it applies once. */
  request_key?: string;

  constructor(
    readonly code: ErrorCode,
    message: string,
    /** The position of the failing operation in a batch or import. */
    readonly index?: number,
  ) {
    super(`${message} (${code})`);
  }
}

export class TimedOut extends MemorydError {
  override name = "TimedOut";

  constructor() {
    super("unavailable", "the daemon did not answer in time");
  }
}

/** The connection ended. Callers never see this. */
export class Lost extends Error {
  /** `isAbsent`: nothing listens on the socket. */
  constructor(readonly isAbsent = false) {
    super("the connection to the daemon was lost");
  }
}
