// The client that shows this MCP App, as JSON-RPC over postMessage.

/** @typedef {{ isError?: boolean, content?: { text?: string }[], structuredContent?: any }} ToolResult */

const APPS_PROTOCOL = "2026-01-26";

/** @type {Map<number, { resolve: (result: any) => void, reject: (error: Error) => void }>} */
const waiting = new Map();
let lastId = 0;

/**
 * @param {Record<string, (params: any) => void>} listeners By the method of a notification.
 * @param {(capabilities: { serverTools?: object }) => void} connected Called before the first notification.
 */
export async function connect(listeners, connected) {
  addEventListener("message", ({ source, data }) => {
    if (source !== parent || data?.jsonrpc !== "2.0") return;
    const { id, method, params, result, error } = data;
    if (method === undefined) {
      if (error) waiting.get(id)?.reject(new Error(error.message));
      else waiting.get(id)?.resolve(result);
      waiting.delete(id);
    } else if (id !== undefined) {
      const isKnown = method === "ping" || method === "ui/resource-teardown";
      post(isKnown ? { id, result: {} } : { id, error: { code: -32601, message: "this view has no such method" } });
    } else if (method === "ui/notifications/host-context-changed") {
      adopt(params);
    } else if (Object.hasOwn(listeners, method)) {
      listeners[method](params);
    }
  });
  const appInfo = { name: "vedette", version: document.documentElement.dataset.version };
  const appCapabilities = { availableDisplayModes: ["inline"] };
  const host = await request("ui/initialize", { appInfo, appCapabilities, protocolVersion: APPS_PROTOCOL });
  adopt(host.hostContext);
  connected(host.hostCapabilities ?? {});
  post({ method: "ui/notifications/initialized", params: {} });
  new ResizeObserver(() => {
    post({
      method: "ui/notifications/size-changed",
      params: { height: Math.ceil(document.body.getBoundingClientRect().height) },
    });
  }).observe(document.body);
}

/**
 * @param {string} name
 * @param {object} given
 */
export async function callTool(name, given) {
  return valueOf(await request("tools/call", { name, arguments: given }));
}

/** @param {ToolResult} result */
export function valueOf({ isError, content, structuredContent }) {
  const text = content?.[0]?.text ?? "";
  if (isError) throw new Error(text.replace(/^\w+: /, ""));
  return structuredContent ?? JSON.parse(text);
}

/**
 * @param {string} method
 * @param {object} params
 * @returns {Promise<any>}
 */
function request(method, params) {
  return new Promise((resolve, reject) => {
    waiting.set(++lastId, { resolve, reject });
    post({ id: lastId, method, params });
  });
}

/** @param {object} message Passed through JSON, which drops what is undefined. */
function post(message) {
  parent.postMessage(JSON.parse(JSON.stringify({ jsonrpc: "2.0", ...message })), "*");
}

/** @param {{ theme?: string } | undefined} context */
function adopt(context) {
  if (context?.theme) document.documentElement.dataset.theme = context.theme;
}
