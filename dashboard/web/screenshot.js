// Screenshots of sites. An `<img>` cannot send the bearer token, so each image is fetched and shown as a blob.

import { h, setChildren } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { link } from "../lib/widgets.js";
import { assetSummary } from "../views/columns.js";
import { ApiError, sendRequest } from "./api.js";

/**
 * Creates a gallery tile that links to a site's page.
 * @param {PageContext} context
 * @param {Asset} site
 */
export function siteTile(context, site) {
  const content = [
    screenshot(context, site.value),
    h("div", "truncate", site.value),
    h("div", "caption truncate", assetSummary(site)),
  ];
  return link(context, ["asset", { value: site.value }], content, { class: "item-title" });
}

/**
 * Creates a frame that loads the screenshot only when it scrolls into view.
 * @param {PageContext} context
 * @param {string} site
 */
export function screenshot(context, site) {
  const frame = h("div", "screenshot", icon("picture"));
  const observer = new IntersectionObserver((entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    loadScreenshot(context, site, frame);
  });
  observer.observe(frame);
  context.signal.addEventListener("abort", () => observer.disconnect());
  return frame;
}

/**
 * @param {PageContext} context
 * @param {string} site
 * @param {HTMLElement} frame
 */
async function loadScreenshot({ org, project, signal }, site, frame) {
  try {
    const response = await sendRequest("get_screenshot", { site }, { org, project, signal, accept: "image/png" });
    const image = await response.blob();
    if (image.type !== "image/png") {
      frame.append("Too large to show");
      return;
    }
    const src = URL.createObjectURL(image);
    signal.addEventListener("abort", () => URL.revokeObjectURL(src));
    setChildren(frame, h("img", { src, alt: `Screenshot of ${site}` }));
  } catch (error) {
    const isMissing = error instanceof ApiError && error.status === 404;
    frame.append(isMissing ? "No screenshot" : "The screenshot could not be loaded");
    if (error instanceof Error) frame.title = error.message;
  }
}
