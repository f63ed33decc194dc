/**
 * The permission and security layer for AI agents.
 *
 * hexward's own program decides, sandboxes and records each call. This package only talks to it.
 */

export { HexwardError, Refused, Unavailable } from "./errors.js";
export { Guard } from "./guard.js";
export type * from "./types.js";
