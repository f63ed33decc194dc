/** Hooks that are functions. */

import { AsyncLocalStorage } from "node:async_hooks";

import type { HookFunction, HookPayload } from "./types.js";
import { type Fields, plain } from "./wire.js";

interface Invocation {
  hook: number;
  isRunning: boolean;
}

const invocations = new AsyncLocalStorage<Invocation[]>();
let nextNumber = 0;

/** The functions behind one guard's hooks. */
export class Hooks {
  readonly #functions = new Map<number, HookFunction>();

  add(hook: HookFunction): number {
    this.#functions.set(nextNumber, hook);
    return nextNumber++;
  }

  remove(hook: number): void {
    this.#functions.delete(hook);
  }

  /** The reply to the child. It never rejects, since the call is waiting for an answer. */
  async invoke(hook: number, payload: HookPayload): Promise<Fields> {
    const around = invocations.getStore() ?? [];
    // A hook that heard of its own calls would never end.
    if (around.some((outer) => outer.hook === hook && outer.isRunning)) return { result: {} };
    const invocation = { hook, isRunning: true };
    try {
      const said = (await invocations.run([...around, invocation], () => this.#functions.get(hook)?.(payload))) ?? {};
      if (typeof said !== "object" || Array.isArray(said)) throw new TypeError("a hook returns a reply or nothing");
      return { result: plain(said) };
    } catch (error) {
      return { error: `it threw ${error instanceof Error ? `${error.name}: ${error.message}` : typeof error}` };
    } finally {
      invocation.isRunning = false;
    }
  }
}
