// Talking to `captrans review`.

// The token travels in a header. A cookie would also go to every other server on this machine.
const TOKEN = "captrans token";
const inLink = location.hash.match(/^#token=(.+)/);
if (inLink) {
  setToken(decodeURIComponent(inLink[1]));
  history.replaceState(null, "", location.pathname);
}
addEventListener("hashchange", () => location.hash.startsWith("#token=") && location.reload());

const SECONDS_TO_ANSWER = 30;

/** What never changes while the server runs: `work`, `file`, `language` and `steps`. */
export const setting = {};

export function setToken(token) {
  localStorage.setItem(TOKEN, token);
}

export class Refusal extends Error {
  constructor(status, answer) {
    super(answer.error);
    Object.assign(this, { status, card: answer.card });
  }
}

async function request(method, route, query, body) {
  const headers = { "Content-Type": "application/json" };
  const token = localStorage.getItem(TOKEN);
  if (token) headers.Authorization = `Bearer ${token}`;
  if (setting.work) headers["X-Work"] = setting.work;
  const options = { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(1000 * SECONDS_TO_ANSWER) };
  const response = await fetch(`api/${route}?${new URLSearchParams(query)}`, options).catch(() => {
    throw new Refusal(0, { error: "The program behind this page does not answer. Is “captrans review” still running?" });
  });
  if (response.ok) return response;
  if (response.status === 401) throw new Refusal(401, { error: "The key has changed. Open the new link in this tab." });
  throw new Refusal(response.status, await response.json().catch(() => ({ error: `Error ${response.status}.` })));
}

export const get = async (route, query) => (await request("GET", route, query)).json();
export const post = async (route, query, body) => (await request("POST", route, query, body)).json();

/** An address for an <img>, which the caller revokes. */
export async function picture(card, size) {
  const response = await request("GET", "picture", { name: card.name, size, of: `${setting.work}-${card.modified}` });
  return URL.createObjectURL(await response.blob());
}
