/** What an author's tool throws, on its way through the hooks and redaction. */

import { inspect, isDeepStrictEqual } from "node:util";
import { isNativeError } from "node:util/types";

import { asText, type Fields, plain } from "./wire.js";

/** A thrown value. If it is an error, its causes and whatever other errors it holds belong to it. */
export class Thrown {
  /** All that they could show to a model. */
  readonly output: { error: unknown; details: Fields[] };
  readonly #thrown: unknown;
  readonly #related = new Set<Error>();

  constructor(thrown: unknown) {
    this.#thrown = thrown;
    if (isError(thrown)) this.#related.add(thrown);
    // A set's iterator also visits what is added on the way.
    for (const error of this.#related) {
      for (const held of Object.values(fieldsOf(error)).flat().filter(isError)) this.#related.add(held);
    }
    const details = [...this.#related].map((error) => {
      const fields = Object.entries(fieldsOf(error)).filter(([, value]) => !isOnlyErrors(value));
      return Object.fromEntries(fields.map(([name, value]) => [name, shown(value)]));
    });
    this.output = { error: shown(isError(thrown) ? thrown.message : thrown), details };
  }

  /** The error, changed to agree with what has become of `output`, or else a stand-in of its class. */
  redacted(seen: any): unknown {
    const [thrown, said] = [this.#thrown, seen?.error ?? seen];
    if (seen === this.output) return thrown;
    if (!isError(thrown)) return said;
    const isChanged = [...this.#related].every((error, at) =>
      change(error, this.output.details[at] ?? {}, seen?.details?.[at]),
    );
    if (isChanged && thrown.message === said) return thrown;
    const standIn = Object.setPrototypeOf(new Error(asText(said)), Object.getPrototypeOf(thrown));
    return Object.defineProperty(standIn, "name", { value: thrown.name, writable: true, configurable: true });
  }
}

function isError(value: unknown): value is Error {
  return value instanceof Error || isNativeError(value);
}

function isOnlyErrors(value: unknown): boolean {
  return [value].flat().every(isError);
}

function fieldsOf(error: Error): Fields {
  const names = ["message", "stack", ...Object.getOwnPropertyNames(error)];
  return Object.fromEntries(names.map((name) => [name, Reflect.get(error, name)]));
}

/** An HTTP client's error holds its request, which has cycles. */
function shown(value: unknown): unknown {
  try {
    return plain(value);
  } catch {
    return plain(inspect(value));
  }
}

/** Whether it could. A frozen error cannot be changed, and a hook may have left nothing to change it by. */
function change(error: Error, before: Fields, after: Fields | undefined): boolean {
  if (typeof after !== "object" || after === null) return false;
  return Object.keys(before).every(
    (name) =>
      isDeepStrictEqual(before[name], after[name]) ||
      Reflect.defineProperty(error, name, { value: after[name], writable: true, configurable: true }),
  );
}
