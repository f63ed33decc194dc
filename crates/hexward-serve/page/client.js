// Requests to the service, with a pasted token or else the cookie of single sign-on.

const TIMEOUT_MS = 15_000;
// The `Date` header counts whole seconds, so a smaller difference means nothing.
const CLOCK_TOLERANCE_MS = 3000;

let clockOffset = 0;

export class ServiceError extends Error {
  /** @param {string} message @param {number} status 0 if no answer came. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }

  /** @param {unknown} error */
  static from = (error) => (error instanceof ServiceError ? error : new ServiceError(String(error), 0));
}

/** The service's time, by which asks expire, whatever this device's clock says. */
export const now = () => Date.now() + clockOffset;

export const storedToken = () => sessionStorage.getItem("token");

/** @param {string | null} token */
export const storeToken = (token) => (token === null ? sessionStorage.removeItem("token") : sessionStorage.setItem("token", token));

/**
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<any>}
 */
export async function request(method, path, body) {
  const token = storedToken();
  const headers = { "X-Hexward-Page": "1", ...(token && { Authorization: `Bearer ${token}` }) };
  const sent = fetch(path, { method, headers, signal: AbortSignal.timeout(TIMEOUT_MS), ...(body && { body: JSON.stringify(body) }) });
  const response = await sent.catch(() => {
    throw new ServiceError("the service does not answer", 0);
  });
  const offset = Date.parse(response.headers.get("Date") ?? "") - Date.now();
  clockOffset = Math.abs(offset) > CLOCK_TOLERANCE_MS ? offset : 0;
  // A proxy in front of the service does not answer in JSON.
  const answer = await response.json().catch(() => null);
  if (!response.ok || !answer) throw new ServiceError(answer?.error ?? `the service answers with status ${response.status}`, response.status);
  return answer;
}

/**
 * @template {keyof Lists} Name
 * @param {Name} name
 * @param {string} query
 * @returns {Promise<Lists[Name]>}
 */
export const list = async (name, query = "") => (await request("GET", `v1/${name}${query}`))[name];
