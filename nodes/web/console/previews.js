// Live pictures, all over one WebSocket. Only those that are on the screen are asked for.

import { get, route } from "./api.js";
import { el, setVars } from "./dom.js";

const RETRY_MS = 2000;
const WIDTH_STEP = 160;
const MAX_WIDTH = 1920;

/** A frozen picture must never pass for a live one. */
const dim = (frame) => frame.classList.remove("live");

export class Previews {
  #onScreen = new Map();
  #decoding = new Set();
  #socket = null;
  #signal;
  #observer = new IntersectionObserver((entries) => this.#note(entries), { rootMargin: "100px" });

  constructor(signal) {
    this.#signal = signal;
    document.addEventListener("visibilitychange", () => this.#ask(), { signal });
    addEventListener("resize", () => this.#ask(), { signal });
    signal.addEventListener("abort", () => {
      this.#observer.disconnect();
      this.#ask();
    });
  }

  /** A frame with the camera's picture. `layers` cover exactly the picture. */
  frame(camera, ...layers) {
    const canvas = el("canvas", { role: "img", "aria-label": `Live picture of ${camera}` });
    const frame = el("div.frame", { "data-camera": camera }, el("div.picture", canvas, layers));
    this.#observer.observe(frame);
    return frame;
  }

  #note(entries) {
    for (const { target, isIntersecting } of entries) {
      const { camera } = target.dataset;
      if (isIntersecting) this.#onScreen.set(camera, target);
      else if (this.#onScreen.get(camera) === target) this.#onScreen.delete(camera);
      if (!isIntersecting) dim(target);
    }
    this.#ask();
  }

  #ask() {
    if (this.#signal.aborted || document.hidden || !this.#onScreen.size) {
      this.#disconnect();
    } else if (!this.#socket) {
      this.#socket = this.#connect();
    } else if (this.#socket.readyState === WebSocket.OPEN) {
      const widest = Math.max(...[...this.#onScreen.values()].map((frame) => frame.clientWidth), 1);
      const width = Math.min(
        Math.ceil((widest * devicePixelRatio) / WIDTH_STEP) * WIDTH_STEP,
        MAX_WIDTH,
      );
      this.#socket.send(JSON.stringify({ cameras: [...this.#onScreen.keys()], width }));
    }
  }

  #connect() {
    const socket = new WebSocket(new URL(route`previews`, location).href.replace("http", "ws"));
    socket.binaryType = "arraybuffer";
    socket.onopen = () => this.#ask();
    socket.onmessage = ({ data }) => this.#paint(data);
    socket.onclose = () => {
      if (socket !== this.#socket) return;
      this.#disconnect();
      this.#retry();
    };
    return socket;
  }

  #disconnect() {
    this.#socket?.close();
    this.#socket = null;
    this.#onScreen.forEach(dim);
  }

  /** Firefox holds back a socket for up to a minute once several have failed, so it asks first. */
  async #retry() {
    await new Promise((wake) => setTimeout(wake, RETRY_MS));
    if (this.#signal.aborted || document.hidden) return;
    await get(route`session`).then(
      () => this.#ask(),
      () => this.#retry(),
    );
  }

  async #paint(message) {
    const length = new DataView(message).getUint16(0);
    const camera = new TextDecoder().decode(new Uint8Array(message, 2, length));
    const frame = this.#onScreen.get(camera);
    // A slow device skips pictures, and so never falls behind.
    if (!frame || this.#decoding.has(camera)) return;
    this.#decoding.add(camera);
    const jpeg = new Blob([new Uint8Array(message, 2 + length)]);
    const bitmap = await createImageBitmap(jpeg).finally(() => this.#decoding.delete(camera));
    setVars(frame, { aspect: bitmap.width / bitmap.height });
    const canvas = frame.querySelector("canvas");
    Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
    canvas.getContext("bitmaprenderer").transferFromImageBitmap(bitmap);
    if (this.#socket && this.#onScreen.has(camera)) frame.classList.add("live");
  }
}
