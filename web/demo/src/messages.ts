// What the page says of sizes and failures.

import { TilewrightError } from "tilewright";
import { messageOf } from "./elements.js";

/** As "3 of 90 MB", in a unit that suits the total. */
export function sizes(done: number, total: number): string {
  const [unit, name] = total < 1e4 ? [1, "bytes"] : total < 1e7 ? [1e3, "kB"] : [1e6, "MB"];
  const figure = (bytes: number) => Math.round(bytes / unit).toLocaleString("en");
  return `${figure(done)} of ${figure(total)} ${name}`;
}

export function explained(error: unknown): { text: string; canRetry: boolean } {
  if (!(error instanceof TilewrightError && error.url)) return { text: messageOf(error), canRetry: false };
  const { host, pathname } = new URL(error.url, location.href);
  const [failed, answer] = [`The file ${pathname.split("/").pop()} did not download: ${host}`, messageOf(error.cause)];
  // That is all that a browser tells of a connection that failed.
  if (error.cause instanceof TypeError)
    return { text: `${failed} could not be reached. Check your connection, then try again.`, canRetry: true };
  const advice = /^status (408|429|5)/.test(answer) ? "Wait a little, then try again" : "Waiting may not mend that";
  return { text: `${failed} answered with ${answer}. ${advice}.`, canRetry: true };
}

/** What to do in a browser that gives no GPU. */
export function remedy(): string {
  if (!isSecureContext) return "Open it over https.";
  if (navigator.userAgent.includes("Firefox/"))
    return "Set dom.webgpu.enabled in about:config, or try a current Chrome, Edge or Safari.";
  return "Update this browser and turn on its hardware acceleration, or try another.";
}
