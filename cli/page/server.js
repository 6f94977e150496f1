// Asks the server, with the token from the address that it printed.

const NO_ANSWER = {
  lost: true,
  message: "The server does not answer.",
  hint: "The page keeps trying. If `alluvia ui` was started again, open the address that it printed.",
};

// The token leaves the address bar, so that a shared link or screen does not carry it. Says whether there was one.
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) sessionStorage.setItem("token", token);
  return Boolean(token);
}

// A cut connection may give no error at all, so a caller that expects a prompt answer passes a `signal` with a timeout.
export async function ask(route, query = {}, { method, signal } = {}) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token")}` };
  let reply, answer;
  try {
    reply = await fetch(`/api/${route}?${new URLSearchParams(query)}`, { method, headers, signal });
    answer = await reply.json();
  } catch {
    throw NO_ANSWER;
  }
  if (!reply.ok) throw { ...answer.error, status: reply.status };
  return answer;
}
