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

/** Every failure except an abort is a `MemorydError`, with one of the protocol's stable codes. */
export class MemorydError extends Error {
  override name = "MemorydError";
  /**
   * This is set for a write whose outcome is unknown. Resending the write with this key applies it only once.
   */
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

/** The connection ended. The client handles this error, so callers never see it. */
export class Lost extends Error {
  /** `isAbsent` means that nothing listens on the socket. */
  constructor(readonly isAbsent = false) {
    super("the connection to the daemon was lost");
  }
}
