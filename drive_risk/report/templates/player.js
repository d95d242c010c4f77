"use strict";
// Plays each clip from clips.py on its canvas or image, in real time, while it is on screen.

const HOLD = 1.5; // s on the last frame, before the clip starts again
const POST_SPACING = 10; // m between the roadside marks that show motion on a straight road

function drawRoad(pen, road, colour, ego, span) {
  const shapes = road.lanes.map(([left, right]) => {
    const shape = new Path2D();
    for (const [x, y] of [...left, ...[...right].reverse()]) shape.lineTo(x, y);
    return shape;
  });
  pen.fillStyle = colour("road");
  for (const shape of shapes) pen.fill(shape);
  pen.strokeStyle = colour("paint");
  pen.lineWidth = 0.15;
  for (const shape of shapes) pen.stroke(shape);
  if (!road.straight) return;
  const first = Math.floor((ego.x - span) / POST_SPACING) * POST_SPACING;
  for (let x = first; x < ego.x + span; x += POST_SPACING) {
    for (const y of [road.top - 1.6, road.bottom + 1]) pen.fillRect(x, y, 0.6, 0.6);
  }
}

function drawCars(pen, cars, colour, overridden) {
  for (let i = cars.length - 1; i >= 0; i -= 1) {
    const [x, y, heading, halfLength, halfWidth, crashed] = cars[i].map((value) => value / 100);
    pen.save();
    pen.translate(x, y);
    pen.rotate(heading);
    pen.beginPath();
    pen.roundRect(-halfLength, -halfWidth, 2 * halfLength, 2 * halfWidth, 0.5);
    pen.fillStyle = colour(i === 0 ? "ego" : crashed ? "wreck" : "car");
    pen.fill();
    if (i === 0 && (crashed || overridden)) {
      pen.strokeStyle = colour(crashed ? "wreck" : "shield");
      pen.lineWidth = 0.5;
      pen.stroke();
    }
    pen.fillStyle = "#ffffffb0";
    pen.fillRect(0.6, -0.7, 0.7, 1.4);
    pen.restore();
  }
}

function drawFrame(canvas, road, cars, overridden) {
  const style = getComputedStyle(canvas);
  const colour = (name) => style.getPropertyValue(`--${name}`);
  const span = road.straight ? 80 : 64; // m across the canvas
  const depth = road.straight ? road.bottom - road.top + 14 : 54;
  canvas.width = Math.max(1, Math.round(canvas.clientWidth * devicePixelRatio));
  canvas.height = Math.round((canvas.width * depth) / span);
  const pen = canvas.getContext("2d");
  pen.fillStyle = colour("verge");
  pen.fillRect(0, 0, canvas.width, canvas.height);
  const ego = { x: cars[0][0] / 100, y: cars[0][1] / 100 };
  const [x, y] = road.straight ? [ego.x + span / 5, (road.top + road.bottom) / 2] : [ego.x, ego.y];
  pen.scale(canvas.width / span, canvas.width / span);
  pen.translate(span / 2 - x, depth / 2 - y);
  drawRoad(pen, road, colour, ego, span);
  drawCars(pen, cars, colour, overridden);
}

function setUpClip(clip, road) {
  const { rate, skipped, steps, overridden, frames } = JSON.parse(clip.dataset.motion);
  const [canvas, button, slider, status] = ["canvas, img", "button", "input", ".status"].map((s) => clip.querySelector(s));
  const last = frames.length - 1;
  let timer = null;
  let wanted = !matchMedia("(prefers-reduced-motion: reduce)").matches;
  const impact = frames.findIndex((frame) => frame.cars?.[0].at(-1));
  let position = impact < 0 ? last : impact;

  function show() {
    const index = Math.min(position, last);
    const frame = frames[index];
    slider.value = index;
    const seconds = ((skipped + index + 1) / rate).toFixed(1);
    const speed = frame.cars ? `${frame.speed.toFixed(1)} m/s · ` : "action ";
    status.textContent = `${seconds} s · ${speed}${steps[frame.step]}`;
    if (frame.cars) drawFrame(canvas, road, frame.cars, overridden[frame.step]);
    else canvas.src = frame.picture;
  }

  function run(playing) {
    clearInterval(timer);
    button.textContent = playing ? "Pause" : "Play";
    timer = playing && setInterval(() => {
      position = position >= last + HOLD * rate ? 0 : position + 1;
      show();
    }, 1000 / rate);
  }

  slider.max = last;
  slider.addEventListener("input", () => {
    position = Number(slider.value);
    run((wanted = false));
    show();
  });
  button.addEventListener("click", () => {
    if (!timer && position >= last) position = 0;
    run((wanted = !timer));
  });
  new IntersectionObserver((seen) => run(wanted && seen.at(-1).isIntersecting)).observe(canvas);
  addEventListener("resize", show);
  show();
}

for (const section of document.querySelectorAll("[data-road]")) {
  const road = JSON.parse(section.dataset.road);
  const sides = road.lanes.flat(2).map(([, y]) => y);
  road.top = Math.min(...sides);
  road.bottom = Math.max(...sides);
  for (const clip of section.querySelectorAll(".clip")) setUpClip(clip, road);
}
