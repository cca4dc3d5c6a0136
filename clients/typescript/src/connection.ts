/** One socket, with one request on it at a time. */

import { once } from "node:events";
import { realpathSync, statSync } from "node:fs";
import { connect, type Socket } from "node:net";

import { type ErrorCode, Lost, MemorydError } from "./errors.js";
import { decode, type Fields } from "./wire.js";

const PATH_BYTES = process.platform === "darwin" ? 103 : 107;
const ABSENT = ["ENOENT", "ECONNREFUSED"];
const TRANSIENT = [...ABSENT, "EAGAIN", "ECONNRESET"];

/** Node cannot ask who the peer is. A socket's file belongs to the OS user who listens on it. */
function checkOwner(path: string): void {
  const { uid } = statSync(path);
  if (uid !== process.geteuid?.()) {
    throw new MemorydError(
      "unauthorized",
      `${path} belongs to another OS user (uid ${uid}), so nothing was sent to it`,
    );
  }
}

export class Connection {
  /** This is false while a reply is pending, since the next request would mistake it for its own. */
  isClean = true;
  #wake?: () => void;

  private constructor(private readonly socket: Socket) {
    const wake = (): void => this.#wake?.();
    socket.on("readable", wake).on("close", wake).on("error", wake);
  }

  static async open(path: string, signal: AbortSignal): Promise<Connection> {
    let socket: Socket | undefined;
    try {
      // The owner is checked before and after connecting, in case the file is replaced in between.
      checkOwner(path);
      // A path that is too long for a socket can be a link to a shorter one.
      socket = connect({ path: Buffer.byteLength(path) > PATH_BYTES ? realpathSync(path) : path });
      await once(socket, "connect", { signal });
      checkOwner(path);
      return new Connection(socket.unref());
    } catch (error) {
      socket?.destroy();
      if (error instanceof MemorydError) throw error;
      const { code = "", message } = error as NodeJS.ErrnoException;
      if (TRANSIENT.includes(code)) throw new Lost(ABSENT.includes(code));
      throw new MemorydError("unavailable", `cannot connect to ${path}: ${message}`);
    }
  }

  close(): void {
    this.socket.destroy();
  }

  async #read(length: number, signal: AbortSignal): Promise<Buffer> {
    for (;;) {
      signal.throwIfAborted();
      const bytes = this.socket.read(length) as Buffer | null;
      if (bytes?.length === length) return bytes;
      if (bytes !== null || this.socket.destroyed) throw new Lost();
      await new Promise<void>((wake) => (this.#wake = wake));
    }
  }

  /** Returns the next frame, or throws the error in it. An abort closes the connection. */
  async receive(signal: AbortSignal): Promise<Fields> {
    const abort = this.close.bind(this);
    signal.addEventListener("abort", abort);
    // An idle connection does not keep the process alive.
    this.socket.ref();
    try {
      const frame = decode(await this.#read((await this.#read(4, signal)).readUInt32BE(), signal));
      this.isClean = frame.id !== null;
      const error = frame.error as { code: ErrorCode; message: string; index?: number } | undefined;
      if (error) throw new MemorydError(error.code, error.message, error.index);
      return frame;
    } finally {
      signal.removeEventListener("abort", abort);
      this.socket.unref();
    }
  }

  async exchange<Reply>(request: Uint8Array, signal: AbortSignal): Promise<Reply> {
    signal.throwIfAborted();
    this.isClean = false;
    this.socket.write(request);
    return (await this.receive(signal)).ok as Reply;
  }
}
