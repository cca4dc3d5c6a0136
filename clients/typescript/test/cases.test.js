/** The cases that all three clients run. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Client } from "../dist/index.js";
import { all, ROOT, useHomes } from "./support.js";

useHomes();

const NATIVE = {
  $hex: (digits) => Buffer.from(digits, "hex"),
  $int: BigInt,
  $time: (ms) => new Date(ms),
  $f32: (numbers) => Float32Array.from(numbers),
  $f64: (numbers) => Float64Array.from(numbers),
};
const isPlain = (value) => value !== null && Object.getPrototypeOf(value) === Object.prototype;

function native(given, ids) {
  if (Array.isArray(given)) return given.map((item) => native(item, ids));
  if (!isPlain(given)) return ids.get(given) ?? given;
  const [first] = Object.keys(given);
  if (Object.hasOwn(NATIVE, first)) return NATIVE[first](given[first]);
  return Object.fromEntries(Object.entries(given).map(([name, inner]) => [name, native(inner, ids)]));
}

function assertHas(actual, expected) {
  if (Array.isArray(expected)) assert.equal(actual.length, expected.length);
  else if (!isPlain(expected)) return assert.deepEqual(actual, expected);
  for (const [name, wanted] of Object.entries(expected)) assertHas(actual[name], wanted);
}

for (const [name, steps] of Object.entries(JSON.parse(readFileSync(join(ROOT, "clients/cases.json"))))) {
  test(name, async () => {
    const [client, ids] = [new Client(), new Map()];
    for (const { op, args, ok, error, index, keep } of steps) {
      const called = client[op.replace(/\.(.)/, (_, letter) => letter.toUpperCase())](native(args, ids));
      const replied = Symbol.asyncIterator in called ? all(called) : called;
      if (error) {
        await assert.rejects(replied, { code: error, index });
        continue;
      }
      const [reply, expected] = [await replied, native(ok, ids)];
      assertHas(reply, op === "get" || !isPlain(reply) ? Object.values(expected)[0] : expected);
      if (keep) ids.set(`$${keep}`, reply.id);
    }
  });
}
