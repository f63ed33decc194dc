/** One request, from its start until it ends or its caller no longer wants it. */

import type { CommandOptions } from "./types.js";
import { type Call, errorFrom, type Fields, type OnPiece, type Transport } from "./wire.js";

const KILL_MS = 5000;

export interface ExchangeOptions extends Pick<CommandOptions, "signal" | "onOutput"> {
  /** What the request is about, for its error. */
  call?: Call;
}

export async function exchange(
  transport: Transport,
  method: string,
  params: Fields,
  { call, signal, onOutput }: ExchangeOptions = {},
): Promise<any> {
  signal?.throwIfAborted();
  const outputFailed = onOutput && new AbortController();
  const signals = [signal, outputFailed?.signal];
  // The two streams take turns, so that a slow callback never runs twice at once.
  let turns = Promise.resolve();
  const onPiece: OnPiece = (stream, text) => {
    turns = turns
      .then(() => unlessAborted(signals, async () => void (await onOutput?.(stream, text))))
      .catch((error) => outputFailed?.abort(error));
    return turns;
  };
  const { ending, cancel } = transport.start(method, params, onPiece);
  const ended = await unlessAborted(signals, () => ending).catch(async (reason) => {
    cancel();
    // So that a cancelled command changes nothing after its caller has gone on.
    if (method === "run") await unlessAborted([AbortSignal.timeout(KILL_MS)], () => ending).catch(() => {});
    throw reason;
  });
  if ("error" in ended) throw errorFrom(ended.error, call);
  return ended.result;
}

/** The outcome of `work`, unless a signal aborts first. It leaves no listener behind. */
export async function unlessAborted<T>(
  signals: (AbortSignal | undefined)[],
  work: () => T | PromiseLike<T>,
): Promise<T> {
  const given = signals.filter((signal) => signal !== undefined);
  if (given.length === 0) return work();
  for (const signal of given) signal.throwIfAborted();
  let abort = () => {};
  const aborted = new Promise<never>((_, reject) => {
    abort = () => reject(given.find((signal) => signal.aborted)?.reason);
  });
  for (const signal of given) signal.addEventListener("abort", abort);
  try {
    return await Promise.race([aborted, (async () => work())()]);
  } finally {
    for (const signal of given) signal.removeEventListener("abort", abort);
  }
}
