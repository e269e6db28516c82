// The REST client. Callers name an operation by its OpenAPI `operationId`, and this module looks up the method and the
// path in the server's OpenAPI document, so the dashboard holds no copy of the routes.

import { currentSession, setSession } from "./session.js";

/** @typedef {{ org?: string, project?: string, secret?: string, signal?: AbortSignal, accept?: string }} ApiOptions */
/** @typedef {{ operationId: string, requestBody?: any }} OpenApiOperation */

/** @type {Map<string, OpenApiOperation & { method: string, path: string }>} */
const operations = new Map();

export class ApiError extends Error {
  /**
   * @param {number} status The HTTP status, or 0 if no response arrived.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * Returns a function that calls an operation and parses its JSON response.
 * @param {ApiOptions} options
 * @returns {ApiCall}
 */
export function apiClient(options) {
  return async (name, args) => {
    const response = await sendRequest(name, args, options);
    return response.json();
  };
}

/**
 * Calls an operation and returns the raw response.
 * @param {Operation} name
 * @param {object} args
 * @param {ApiOptions} options
 */
export async function sendRequest(name, args, { org, project, secret = currentSession()?.secret, signal, accept }) {
  if (operations.size === 0) await loadOperations();
  const operation = operations.get(name);
  if (!operation) throw new Error("the server does not support this action; reload the page");

  // An argument goes into the path if the path names it. The others go into the query string or the body.
  const bodyFields = operation.requestBody?.content["application/json"].schema.properties ?? {};
  /** @type {Record<string, unknown>} */
  const otherArgs = { ...args, project: "project" in bodyFields ? project : undefined };
  /** @type {Record<string, unknown>} */
  const pathArgs = { ...args, org, project };
  const path = operation.path.slice(1).replace(/\{(\w+)\}/g, (_, parameter) => {
    const value = String(pathArgs[parameter] ?? "");
    // The browser would normalise these values away, and send the request to a different route.
    if (["", ".", ".."].includes(value)) throw new Error(`this URL names no ${parameter}`);
    delete otherArgs[parameter];
    return encodeURIComponent(value);
  });

  const headers = new Headers({ Accept: accept ?? "application/json" });
  if (secret) headers.set("Authorization", `Bearer ${secret}`);
  if (org && name === "get_me") headers.set("Vedette-Org", encodeURIComponent(org));

  try {
    if (operation.method === "GET") return await fetchOk(`${path}?${toSearchParams(otherArgs)}`, { headers, signal });
    // A write gets no abort signal, because it must finish even if the user leaves the page.
    headers.set("Content-Type", "application/json");
    return await fetchOk(path, { method: operation.method, headers, body: JSON.stringify(otherArgs) });
  } catch (error) {
    const isUnauthorized = error instanceof ApiError && error.status === 401;
    const usedCurrentSession = secret && secret === currentSession()?.secret;
    if (isUnauthorized && usedCurrentSession) {
      setSession(null, "Your session has ended. Sign in again to return to this page.");
    }
    throw error;
  }
}

async function loadOperations() {
  const response = await fetchOk("api/v1/openapi.json", {});
  /** @type {{ paths: Record<string, Record<string, OpenApiOperation>> }} */
  const { paths } = await response.json();
  for (const [path, methods] of Object.entries(paths)) {
    for (const [method, operation] of Object.entries(methods)) {
      operations.set(operation.operationId, { ...operation, path, method: method.toUpperCase() });
    }
  }
}

/** @param {Record<string, unknown>} args An array becomes a repeated parameter. */
function toSearchParams(args) {
  const params = new URLSearchParams();
  for (const [name, value] of Object.entries(args)) {
    if (value === undefined || value === null) continue;
    const items = Array.isArray(value) ? value : [value];
    for (const item of items) params.append(name, String(item));
  }
  return params;
}

/**
 * Works like `fetch`, but throws an `ApiError` unless the response is a success.
 * @param {string} url
 * @param {RequestInit} init
 */
async function fetchOk(url, init) {
  const response = await fetch(url, init).catch(() => {
    throw new ApiError(0, "the server is not responding; check that it is running, and try again");
  });
  if (response.ok) return response;
  const { display_message: message } = await response.json().catch(() => ({}));
  throw new ApiError(response.status, message ?? `the server returned HTTP ${response.status}; try again in a moment`);
}
