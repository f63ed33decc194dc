/** Why a call did not run. Every message says what to do next. */

import type { Decision } from "./types.js";

/** hexward could not do what was asked. */
export class HexwardError extends Error {
  override name = "HexwardError";
  /** One word for programs, such as `settings`, `not_found`, `cancelled` or `unsupported`. */
  readonly code: string;

  constructor(code: string, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** The policy denied the call, or it asked and nobody said yes. The message is fit for the model. */
export class Refused extends HexwardError {
  override name = "Refused";
  readonly decision: Decision;

  constructor(message: string, decision: Decision, options?: ErrorOptions) {
    super("refused", message, options);
    this.decision = decision;
  }
}

/** hexward's program has died, or the service cannot be reached. A call that was under way may have run. */
export class Unavailable extends Refused {
  override name = "Unavailable";
  override readonly code = "unavailable";
}
