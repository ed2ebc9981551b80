// Calling the server: the REST API, and pages or fragments as HTML.

const SECRET = "kcap-secret";

// Signing in hands over the secret in the fragment. It must not stay in the address or the history.
const handed = /^#secret=(\w+)$/.exec(location.hash);
if (handed) {
  localStorage.setItem(SECRET, handed[1]);
  history.replaceState(null, "", location.pathname + location.search);
}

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
  if (!response.ok) throw new Error(answer?.message ?? `The server answered ${response.status}.`);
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
  throw new Error(template.content.querySelector("#refusal")?.textContent ?? `The server answered ${response.status}.`);
}
