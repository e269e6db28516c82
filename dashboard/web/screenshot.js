// A site's picture, asked for when it comes into sight.

import { fill, h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { link } from "../lib/widgets.js";
import { gist } from "../views/columns.js";
import { Refusal, send } from "./api.js";

/**
 * @param {Context} context
 * @param {Asset} site
 */
export function siteTile(context, site) {
  const parts = [screenshot(context, site.value), h("div", "clipped", site.value), h("div", "sub clipped", gist(site))];
  return link(context, ["asset", { value: site.value }], parts, { class: "lead" });
}

/**
 * @param {Context} context
 * @param {string} site
 */
export function screenshot({ org, project, signal }, site) {
  const frame = h("div", "shot", icon("picture"));
  const observer = new IntersectionObserver(async (entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    try {
      const picture = await (
        await send("get_screenshot", { site }, { org, project, signal, accept: "image/png" })
      ).blob();
      if (picture.type !== "image/png") return frame.append("Too large to show");
      const src = URL.createObjectURL(picture);
      signal.addEventListener("abort", () => URL.revokeObjectURL(src));
      fill(frame, h("img", { src, alt: `Screenshot of ${site}` }));
    } catch (error) {
      frame.append(error instanceof Refusal && error.status === 404 ? "No screenshot" : "It could not be loaded");
      if (error instanceof Error) frame.title = error.message;
    }
  });
  observer.observe(frame);
  signal.addEventListener("abort", () => observer.disconnect());
  return frame;
}
