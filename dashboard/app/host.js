// The MCP App's connection to its host, the MCP client that shows it in an iframe. They exchange JSON-RPC messages
// with postMessage.

import { withoutErrorCode } from "../lib/format.js";

/** @typedef {{ isError?: boolean, content?: { text?: string }[], structuredContent?: any }} ToolResult */
/** @typedef {Record<string, (params: any) => void>} NotificationHandlers */

const APPS_PROTOCOL_VERSION = "2026-01-26";
const METHOD_NOT_FOUND = -32601;

/** @type {Map<number, { resolve: (result: any) => void, reject: (error: Error) => void }>} */
const pendingRequests = new Map();
let lastRequestId = 0;

/**
 * Performs the handshake, and from then on tells the host the page's height so that it can size the iframe.
 * @param {NotificationHandlers} handlers Each key is the method of a notification.
 * @param {(capabilities: { serverTools?: object }) => void} onConnected It runs before the tool's result arrives.
 */
export async function connectToHost(handlers, onConnected) {
  addEventListener("message", ({ source, data }) => {
    if (source === parent && data?.jsonrpc === "2.0") handleMessage(data, handlers);
  });
  const host = await requestFromHost("ui/initialize", {
    appInfo: { name: "vedette", version: document.documentElement.dataset.version },
    appCapabilities: { availableDisplayModes: ["inline"] },
    protocolVersion: APPS_PROTOCOL_VERSION,
  });
  applyHostTheme(host.hostContext);
  onConnected(host.hostCapabilities ?? {});
  postToHost({ method: "ui/notifications/initialized", params: {} });
  new ResizeObserver(reportHeight).observe(document.body);
}

/**
 * @param {string} name
 * @param {object} args
 */
export async function callTool(name, args) {
  return parseToolResult(await requestFromHost("tools/call", { name, arguments: args }));
}

/**
 * Returns a tool's structured result, or throws its error.
 * @param {ToolResult} result
 */
export function parseToolResult({ isError, content, structuredContent }) {
  const text = content?.[0]?.text ?? "";
  if (isError) throw new Error(withoutErrorCode(text));
  return structuredContent ?? JSON.parse(text);
}

/**
 * @param {any} message
 * @param {NotificationHandlers} handlers
 */
function handleMessage({ id, method, params, result, error }, handlers) {
  const isResponse = method === undefined;
  if (isResponse) {
    if (error) pendingRequests.get(id)?.reject(new Error(error.message));
    else pendingRequests.get(id)?.resolve(result);
    pendingRequests.delete(id);
    return;
  }

  const isRequest = id !== undefined;
  if (isRequest) {
    if (method === "ping" || method === "ui/resource-teardown") postToHost({ id, result: {} });
    else postToHost({ id, error: { code: METHOD_NOT_FOUND, message: "this view has no such method" } });
    return;
  }

  if (method === "ui/notifications/host-context-changed") applyHostTheme(params);
  else if (Object.hasOwn(handlers, method)) handlers[method](params);
}

/**
 * @param {string} method
 * @param {object} params
 * @returns {Promise<any>}
 */
function requestFromHost(method, params) {
  const id = ++lastRequestId;
  return new Promise((resolve, reject) => {
    pendingRequests.set(id, { resolve, reject });
    postToHost({ id, method, params });
  });
}

/** @param {object} message */
function postToHost(message) {
  // postMessage would keep undefined fields, which JSON cannot hold. A round trip through JSON drops them.
  parent.postMessage(JSON.parse(JSON.stringify({ jsonrpc: "2.0", ...message })), "*");
}

function reportHeight() {
  const height = Math.ceil(document.body.getBoundingClientRect().height);
  postToHost({ method: "ui/notifications/size-changed", params: { height } });
}

/** @param {{ theme?: string } | undefined} hostContext */
function applyHostTheme(hostContext) {
  if (hostContext?.theme) document.documentElement.dataset.theme = hostContext.theme;
}
