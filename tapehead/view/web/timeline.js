// The entries along the time that they took. Each pause is shortened, so that a night does not hide the work.

const PAUSE_SECONDS_MAX = 60;
const LABEL_WIDTH = 62;
const LANES = ["user", "assistant", "tools", "frames", "events"];
const TONES = ["dim", "tool", "edit", "user", "assistant", "event", "warn", "bad"]; // the worst is drawn on top

class Timeline {
  constructor(canvas, entries, onPick) {
    this.canvas = canvas;
    this.entries = entries;
    this.tones = entries.map(toneOf);
    this.places = Timeline.place(entries);
    const laneOf = (entry, tone) => {
      if (entry.type === "frame") return "frames";
      if (["call", "result", "state", "search"].includes(entry.type)) return "tools";
      return tone === "user" || tone === "assistant" ? tone : "events";
    };
    const names = entries.map((entry, index) => laneOf(entry, this.tones[index]));
    this.laneNames = LANES.filter((name) => names.includes(name));
    this.lanes = names.map((name) => this.laneNames.indexOf(name));
    this.backdrop = document.createElement("canvas");
    canvas.hidden = !entries.length;
    canvas.onclick = (event) => onPick(this.nearest(event));
    canvas.onmousemove = (event) => {
      const entry = entries[this.nearest(event)];
      canvas.title = `#${entry.id} ${titleOf(entry)} ${clock(entry.time)}`;
    };
  }

  // From 0 to 1, in the tape's order: clocks go backwards, and stand still.
  static place(entries) {
    let elapsed = 0;
    let latest;
    const times = entries.map(({ time, untimed }) => {
      if (time !== undefined && !untimed) {
        elapsed += Math.min(Math.max(time - (latest ?? time), 0), PAUSE_SECONDS_MAX);
        latest = time;
      }
      return elapsed;
    });
    const byTime = elapsed ? 0.9 : 0;
    const last = Math.max(entries.length - 1, 1);
    return times.map((time, index) => (byTime * time) / (elapsed || 1) + ((1 - byTime) * index) / last);
  }

  x(index) {
    return LABEL_WIDTH + this.places[index] * (this.width - LABEL_WIDTH - 4);
  }

  // The mark under the pointer. One in the pointer's own lane wins over a slightly nearer one in another.
  nearest({ offsetX, offsetY }) {
    const lane = Math.floor((offsetY / this.height) * this.laneNames.length);
    let best = 0;
    let least = Infinity;
    this.lanes.forEach((own, index) => {
      const distance = Math.abs(this.x(index) + 1 - offsetX) + (own === lane ? 0 : 8);
      if (distance < least) [best, least] = [index, distance];
    });
    return best;
  }

  // Draws every entry, and faintly those that are not in `listed`.
  paint(listed) {
    const { canvas, backdrop } = this;
    if (!canvas.clientWidth) return;
    [this.width, this.height] = [canvas.clientWidth, canvas.clientHeight];
    backdrop.width = canvas.width = this.width * devicePixelRatio;
    backdrop.height = canvas.height = this.height * devicePixelRatio;
    const style = getComputedStyle(canvas);
    const colour = (name) => style.getPropertyValue(`--${name}`);
    const pen = backdrop.getContext("2d");
    const step = this.height / this.laneNames.length;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    pen.textBaseline = "middle";
    this.laneNames.forEach((name, lane) => {
      pen.fillStyle = colour("dim");
      pen.fillText(name, 0, (lane + 0.5) * step);
      pen.fillStyle = colour("sunk");
      pen.fillRect(LABEL_WIDTH, lane * step + 1, this.width, step - 2);
    });
    const draw = (indexes) => {
      for (const tone of TONES) {
        pen.fillStyle = colour(tone);
        const counts = new Map();
        for (const index of indexes.filter((index) => this.tones[index] === tone)) {
          const spot = Math.floor(this.x(index) / 2) * LANES.length + this.lanes[index];
          counts.set(spot, (counts.get(spot) ?? 0) + 1);
        }
        const most = Math.max(...counts.values());
        for (const [spot, count] of counts) {
          const lane = spot % LANES.length;
          // Frames are all alike, so their lane shows how many there were.
          const height = (step - 2) * (this.laneNames[lane] === "frames" ? 0.15 + (0.85 * count) / most : 1);
          pen.fillRect(Math.floor(spot / LANES.length) * 2, (lane + 1) * step - 1 - height, 2, height);
        }
      }
    };
    pen.globalAlpha = 0.12;
    if (listed.length < this.entries.length) draw([...this.entries.keys()]);
    pen.globalAlpha = 1;
    draw(listed);
    this.ink = colour("ink");
  }

  // Outlines the entries that are on the screen.
  outline(first, last) {
    const pen = this.canvas.getContext("2d");
    pen.resetTransform();
    pen.clearRect(0, 0, this.canvas.width, this.canvas.height);
    if (!this.backdrop.width || !this.backdrop.height) return;
    pen.drawImage(this.backdrop, 0, 0);
    if (first === undefined) return;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.strokeStyle = this.ink;
    pen.strokeRect(this.x(first) - 1.5, 0.5, this.x(last) - this.x(first) + 5, this.height - 1);
  }
}
