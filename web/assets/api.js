// Calling the server: the REST API, and pages or fragments as HTML.

const SECRET = "kcap-secret";

// Signing in hands over the secret in the fragment. It must not stay in the address or the history.
const handed = /^#secret=(\w+)$/.exec(location.hash);
if (handed) {
  localStorage.setItem(SECRET, handed[1]);
  history.replaceState(null, "", location.pathname + location.search);
}

/** The server answered, and said no. */
export class Refusal extends Error {
  /**
   * @param {Response} response
   * @param {string | null | undefined} message
   */
  constructor({ status }, message) {
    super(message ?? `The server answered ${status}.`);
    this.status = status;
  }
}

/** An id for something that the browser asks for, so that asking twice makes it once. */
export const freshId = () => Array.from(crypto.getRandomValues(new Uint8Array(6)), (byte) => byte.toString(16).padStart(2, "0")).join("");

/**
 * @param {string} path
 * @param {RequestInit} options
 */
async function send(path, options) {
  try {
    return await fetch(path, options);
  } catch (error) {
    throw options.signal?.aborted ? error : new Error("The server is not answering. See `kcap local status`.");
  }
}

/**
 * Calls the REST API. A refusal is thrown with the server's message.
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body]
 * @returns {Promise<any>}
 */
export async function api(method, path, body) {
  const headers = { "content-type": "application/json", "x-kcap-secret": localStorage.getItem(SECRET) ?? "" };
  const response = await send(path, { method, headers, ...(body === undefined ? {} : { body: JSON.stringify(body) }) });
  const answer = await response.json().catch(() => null);
  if (!response.ok) throw new Refusal(response, answer?.message);
  return answer;
}

/**
 * Fetches a page or a fragment that the server rendered.
 * @param {string} path
 * @param {AbortSignal} [signal]
 * @returns {Promise<DocumentFragment>}
 */
export async function html(path, signal) {
  const response = await send(path, { signal });
  if (response.status === 401) location.reload();
  const template = document.createElement("template");
  template.innerHTML = await response.text();
  if (response.ok) return template.content;
  throw new Refusal(response, template.content.querySelector("#refusal")?.textContent);
}
