// Where the data comes from: the file itself, or the server. `part` is overview, routes, object or route.

const TIMEOUT_MS = 5000;
const ROUTES_TIMEOUT_MS = 60000;
const NO_ANSWER = "The server does not answer, so the map is out of date. Trying again.";

// Its message is fit to show to the user.
class LoadError extends Error {}

function loadStored(part, id) {
  const { stored } = given;
  if (part === "object") return stored.objects.find((object) => object.id === id) ?? null;
  if (part !== "route") return stored[part];
  const vehicles = Object.hasOwn(stored.vehicles, id) ? stored.vehicles[id] : [];
  return { id, vehicles: vehicles.toSorted((a, b) => naturalOrder(a.id, b.id)) };
}

async function load(part, id) {
  if (given.stored) return loadStored(part, id);
  const token = sessionStorage.getItem("token");
  let response, content;
  try {
    response = await fetch(`map/${part}${id === undefined ? "" : `?${new URLSearchParams({ id })}`}`, {
      headers: token ? { Authorization: `Bearer ${token}` } : {},
      signal: AbortSignal.timeout(part === "routes" ? ROUTES_TIMEOUT_MS : TIMEOUT_MS),
    });
    content = await response.json();
  } catch {
    throw new LoadError(NO_ANSWER);
  }
  if (response.status === 401 && token === sessionStorage.getItem("token")) askForToken(token);
  if (!response.ok) throw new LoadError(response.status === 401 ? "The map needs a token." : (content?.detail ?? NO_ANSWER));
  return content;
}

// The token is kept for this tab only, and never in the address.
function askForToken(refused) {
  if (byId("login").open) return;
  byId("login-text").textContent = refused ? "That token was refused. Try again:" : "This server needs its token:";
  byId("token").value = "";
  byId("login").showModal();
}

byId("login").addEventListener("submit", () => sessionStorage.setItem("token", byId("token").value.trim()));
