/** Converts JavaScript's values to and from frames. */

import { Packr, Unpackr } from "msgpackr";

import { MemorydError } from "./errors.js";

export type Fields = Record<string, unknown>;

const FRAME_BYTES = 64 << 20;
const TIMES = new Set([
  ...["observed_at", "created_at", "updated_at", "edited_at", "expires_at", "due_at"],
  ...["first_activity", "last_activity", "last_run", "taken_at", "since", "last_backup", "last_recalled_at"],
]);
/** These fields hold the caller's own data, so nothing inside them is converted to a date or a vector. */
const OPAQUE = /^(value|meta|schemas)(\.|$)/;

const packer = new Packr({ useRecords: false });
const unpacker = new Unpackr({
  useRecords: false,
  mapsAsObjects: false,
  int64AsType: "bigint",
  copyBuffers: true,
});

function packedVector(vector: Float32Array | Float64Array): Fields {
  return { [vector instanceof Float32Array ? "f32" : "f64"]: Buffer.from(vector.slice().buffer) };
}

function toWire(value: unknown, isOpaque: boolean): unknown {
  // The packer would write a larger integer as a float.
  if (typeof value === "number")
    return Number.isSafeInteger(value) && (value | 0) !== value ? BigInt(value) : value;
  if (typeof value === "function" || typeof value === "symbol")
    throw new TypeError(`it holds a ${typeof value}`);
  if (typeof value !== "object" || value === null) return value ?? null;
  if (value instanceof Date) {
    if (Number.isNaN(value.getTime())) throw new TypeError("it holds an invalid date");
    return isOpaque ? value : BigInt(value.getTime());
  }
  if (value instanceof Uint8Array) return value;
  if (value instanceof ArrayBuffer) return new Uint8Array(value);
  if (!isOpaque && (value instanceof Float32Array || value instanceof Float64Array))
    return packedVector(value);
  if (!(value instanceof Map) && Symbol.iterator in value) {
    return Array.from(value as Iterable<unknown>, (item) => toWire(item, isOpaque));
  }
  if ("toJSON" in value && typeof value.toJSON === "function")
    return toWire(value.toJSON.call(value), isOpaque);
  const entries = value instanceof Map ? [...(value as Map<unknown, unknown>)] : Object.entries(value);
  return new Map(
    entries
      .filter(([, inner]) => inner !== undefined)
      .map(([name, inner]) => [toWire(name, true), toWire(inner, isOpaque || OPAQUE.test(String(name)))]),
  );
}

function fromWire(value: unknown, isOpaque: boolean, name?: unknown): unknown {
  if (typeof value === "bigint" && Number.isSafeInteger(Number(value))) value = Number(value);
  if (typeof value === "number" && !isOpaque && TIMES.has(name as string)) return new Date(value);
  if (Array.isArray(value)) return value.map((item) => fromWire(item, isOpaque));
  if (!(value instanceof Map)) return value;
  const entries = [...(value as Map<unknown, unknown>)];
  if (!isOpaque && name === "vector") {
    const [form, bytes] = entries[0] as [string, Uint8Array];
    return new (form === "f32" ? Float32Array : Float64Array)(new Uint8Array(bytes).buffer);
  }
  const read = entries.map(([key, inner]): [unknown, unknown] => [
    fromWire(key, true),
    fromWire(inner, isOpaque || OPAQUE.test(String(key)), key),
  ]);
  return read.every(([key]) => typeof key === "string") ? Object.fromEntries(read) : new Map(read);
}

export function encode(op: string, args: object, user?: string): Uint8Array {
  let body: Buffer;
  try {
    body = packer.pack(toWire({ id: 1, op, args, user }, false));
  } catch (error) {
    throw new MemorydError("invalid_request", `the request cannot be sent: ${(error as Error).message}`);
  }
  if (body.length > FRAME_BYTES) {
    throw new MemorydError("too_large", `the request is ${body.length} bytes; the limit is ${FRAME_BYTES}`);
  }
  const header = Buffer.alloc(4);
  header.writeUInt32BE(body.length);
  return Buffer.concat([header, body]);
}

export function decode(body: Uint8Array): Fields {
  try {
    return fromWire(unpacker.unpack(body), false) as Fields;
  } catch (error) {
    const problem = (error as Error).message;
    throw new MemorydError(
      "unsupported",
      `the reply holds a value that JavaScript cannot represent: ${problem}`,
    );
  }
}
