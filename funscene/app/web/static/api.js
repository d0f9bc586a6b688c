// Client for the HTTP API. In an HTML export, which has no server, it reads the embedded data.

/** The `{room, crops, points}` embedded in an HTML export, or null when the page is served. */
export const embeddedScene = JSON.parse(document.getElementById("saved")?.textContent ?? "null");

/**
 * Return the relative URL of an API endpoint.
 * @param {string} endpoint The path under `api/`.
 * @param {object} [query] Query parameters. Null and undefined values are omitted.
 */
export function buildApiUrl(endpoint, query = {}) {
  const parameters = Object.entries(query).filter(
    ([, value]) => value !== null && value !== undefined,
  );
  return `api/${endpoint}?${new URLSearchParams(parameters)}`;
}

async function sendRequest(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("Cannot connect to the server. Check that funscene serve is still running.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new Error(
    body.error ?? `The request failed with HTTP status ${response.status}. See the server log.`,
  );
}

function sendPostRequest(endpoint, body) {
  return sendRequest(buildApiUrl(endpoint), {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
}

/** GET `endpoint` with the parameters in `query`, and return the parsed JSON response. */
export async function getJson(endpoint, query) {
  return (await sendRequest(buildApiUrl(endpoint, query))).json();
}

/** POST `body` to `endpoint` as JSON, and return the parsed JSON response. */
export async function postJson(endpoint, body) {
  return (await sendPostRequest(endpoint, body)).json();
}

/** POST `body` to `endpoint`, and yield each parsed line of the NDJSON response as it arrives. */
export async function* streamJsonLines(endpoint, body) {
  const response = await sendPostRequest(endpoint, body);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let partialLine = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (partialLine + chunk.value).split("\n");
    partialLine = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

/** Return the image URL of the crop whose file name is `name`. */
export function getCropUrl(name) {
  return embeddedScene ? embeddedScene.crops[name] : buildApiUrl("crop", { name });
}

/**
 * Fetch one chunk of the point cloud.
 * @param {number} chunkIndex
 * @param {boolean} isPreview Whether to read the running build's preview, not the stored scene.
 * @returns {Promise<ArrayBuffer>} N float32 positions, N int8 normals, then N uint8 colors.
 */
export async function fetchPointChunk(chunkIndex, isPreview) {
  const url = embeddedScene
    ? embeddedScene.points[chunkIndex]
    : buildApiUrl("points", { chunk: chunkIndex, preview: isPreview });
  return (await sendRequest(url)).arrayBuffer();
}
