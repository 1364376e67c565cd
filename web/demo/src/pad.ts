// A canvas to draw on, with a pointer or the keys.

/** In shares of the pad's side. */
type Point = [x: number, y: number];

const STEP = 1 / 14;
const MOVES: Record<string, Point> = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
/** The network's images, as `examples/train_strokes` makes them. */
export const [SIDE, BOX, LINE] = [28, 19, 2.3];

export class Pad {
  #strokes: Point[][] = [];
  #pen: Point = [4 * STEP, 3 * STEP];
  #isDown = false;

  constructor(
    private readonly canvas: HTMLCanvasElement,
    private readonly onChange: () => void,
  ) {
    const under = ({ offsetX, offsetY }: PointerEvent): Point => [
      offsetX / canvas.clientWidth,
      offsetY / canvas.clientHeight,
    ];
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#isDown = false;
      this.#move(under(event), true);
    };
    canvas.onpointermove = (event) => canvas.hasPointerCapture(event.pointerId) && this.#move(under(event), true);
    canvas.onlostpointercapture = canvas.onblur = () => this.#move(this.#pen, false);
    // A press gives it the focus, and its stroke must go on.
    canvas.onfocus = () => this.#show();
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.#show();
    canvas.onkeydown = (event) => {
      const [move, [x, y]] = [MOVES[event.key], this.#pen];
      if (move) this.#move([x + move[0] * STEP, y + move[1] * STEP], this.#isDown);
      else if (event.key === " ") this.#move(this.#pen, !this.#isDown);
      else return;
      event.preventDefault();
    };
  }

  clear(): void {
    this.#strokes = [];
    this.#move(this.#pen, false);
    this.onChange();
  }

  /** The drawing, centred and scaled for the network, if there is one. It is slanted and stretched at random by up to `wobble`. */
  image(wobble = 0): Float32Array | undefined {
    const points = this.#strokes.flat();
    if (points.length === 0) return undefined;
    const [xs, ys] = [points.map(([x]) => x), points.map(([, y]) => y)];
    const [left, right, top, bottom] = [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)];
    const scale = BOX / Math.max(right - left, bottom - top, 0.1);
    const context = new OffscreenCanvas(SIDE, SIDE).getContext("2d", { willReadFrequently: true });
    if (!context) return undefined;
    const near = (exact: number) => scale * (exact + wobble * (2 * Math.random() - 1) * (exact ? 0.5 : 1));
    context.setTransform(near(1), near(0), near(0), near(1), SIDE / 2, SIDE / 2);
    context.translate(-(left + right) / 2, -(top + bottom) / 2);
    paint(context, this.#strokes, LINE / scale, "white");
    const { data } = context.getImageData(0, 0, SIDE, SIDE);
    return Float32Array.from({ length: SIDE * SIDE }, (_, pixel) => (data[4 * pixel + 3] as number) / 255);
  }

  #move(to: Point, isDown: boolean): void {
    this.#pen = to.map((share) => Math.min(Math.max(share, 0), 1)) as Point;
    if (isDown && !this.#isDown) this.#strokes.push([this.#pen]);
    if (isDown) this.#strokes.at(-1)?.push(this.#pen);
    this.#isDown = isDown;
    this.#show();
    if (isDown) this.onChange();
  }

  #show(): void {
    const context = this.canvas.getContext("2d");
    if (!context) return;
    context.reset();
    context.scale(this.canvas.width, this.canvas.height);
    paint(context, this.#strokes, 0.065, getComputedStyle(this.canvas).color);
    if (this.canvas.matches(":focus-visible"))
      paint(context, [[this.#pen, this.#pen]], this.#isDown ? 0.065 : 0.04, "orangered");
  }
}

type Context = CanvasRenderingContext2D | OffscreenCanvasRenderingContext2D;

function paint(context: Context, strokes: Point[][], lineWidth: number, strokeStyle: string): void {
  Object.assign(context, { lineWidth, strokeStyle, lineCap: "round", lineJoin: "round" });
  for (const stroke of strokes) {
    context.beginPath();
    // A line of no length is not drawn, so a dot is given some.
    for (const [index, [x, y]] of stroke.entries()) context.lineTo(x + (index ? 0 : 1e-3), y);
    context.stroke();
  }
}
