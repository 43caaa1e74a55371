// Plays the preview, and asks the app for news on behalf of the whole page.
// Each image holds one frame twice: before the filter on its left, and after it on its right.

const parts = partsOf(element);
const BUSY_POLL_MS = 200, IDLE_POLL_MS = 1000, IDLE_AFTER_MS = 3000;
let preview = null, images = [], wanted = null, place = 0, beganMs = 0, activeMs = 0;
let isPlaying = !matchMedia("(prefers-reduced-motion: reduce)").matches;

function draw() {
  const image = images[place], width = image.width / 2, height = image.height;
  const edge = Math.round(width * parts.wipe.value / 100), pen = parts.picture.getContext("2d");
  pen.drawImage(image, width, 0, width, height, 0, 0, width, height);
  if (edge) pen.drawImage(image, 0, 0, edge, height, 0, 0, edge, height);
  parts.stage.style.setProperty("--wipe", `${parts.wipe.value}%`);
  parts.position.value = preview.first + place;
  say(parts.frame, `Frame ${preview.first + place}`);
}

function drawSlices() {
  const width = images[0].width / 2, row = Math.round((images[0].height - 1) * parts.row.value / 100);
  [parts.sliceBefore, parts.sliceAfter].forEach((canvas, side) => {
    const pen = Object.assign(canvas, { width, height: images.length }).getContext("2d");
    images.forEach((image, time) => pen.drawImage(image, side * width, row, width, 1, 0, time, width, 1));
  });
  parts.stage.style.setProperty("--row", `${parts.row.value}%`);
}

function setPlaying(playing) {
  isPlaying = playing;
  beganMs = performance.now() - 1000 * (preview.times[place] - preview.times[0]);
  say(parts.play, playing ? "Pause" : "Play");
}

function tick() {
  if (preview && isPlaying) {
    const { times } = preview, time = times[0] + ((performance.now() - beganMs) / 1000) % (times.at(-1) - times[0]);
    const due = Math.min(images.length - 1, times.findLastIndex(one => one <= time));
    if (due !== place) {
      place = due;
      draw();
    }
  }
  requestAnimationFrame(tick);
}

async function load(next) {
  const fetchImage = async index => createImageBitmap(await (await fetch(`previews/${next.folder}/${index}.jpg`)).blob());
  const loaded = await Promise.all(next.times.slice(1).map((_, step) => fetchImage(next.first + step)));
  if (wanted !== next.folder) return loaded.forEach(image => image.close());
  images.forEach(image => image.close());
  place = preview?.first === next.first ? Math.min(place, loaded.length - 1) : 0;
  [preview, images] = [next, loaded];
  Object.assign(parts.picture, { width: images[0].width / 2, height: images[0].height });
  Object.assign(parts.position, { min: next.first, max: next.first + images.length - 1 });
  parts.shown.style.setProperty("--shape", next.pixelAspect * parts.picture.width / parts.picture.height);
  for (const name of ["name", "facts", "finding"]) say(parts[name], next[name]);
  say(parts.after, `After, at ${next.smooth}`);
  parts.shown.hidden = false;
  setPlaying(isPlaying);
  draw();
  drawSlices();
  trigger("change", { seconds: next.seconds });
}

function show(tab) {
  showMessages(parts, tab);
  if (!tab || tab.state === "failed") {
    preview = wanted = null;
    parts.shown.hidden = true;
  } else if (tab.preview && tab.preview.folder !== wanted) {
    wanted = tab.preview.folder;
    load(tab.preview).catch(() => wanted = null);  // the next poll tries again
  }
  const isBusy = tab?.state === "working" || Boolean(tab?.preview && preview?.folder !== wanted);
  parts.card.ariaBusy = isBusy;
  parts.busy.hidden = !isBusy;
  parts.empty.hidden = Boolean(tab);
  if (isBusy) say(parts.doing, showProgress(parts.bar, tab));
  return isBusy;
}

async function poll() {
  for (let askedMs = -Infinity; ; await new Promise(resume => setTimeout(resume, BUSY_POLL_MS))) {
    const now = performance.now();
    if (document.hidden || (now - activeMs > IDLE_AFTER_MS && now - askedMs < IDLE_POLL_MS)) continue;
    askedMs = now;
    const status = await server.status(TAB).catch(() => null);
    if (!status) {
      say(parts.error, "The app has stopped. Start it again, and reload this page.");
      continue;
    }
    if (show(status.tab) || status.renders.some(render => render.state === "working")) activeMs = now;
    announce("renders", status.renders);
  }
}

parts.play.onclick = () => setPlaying(!isPlaying);
parts.wipe.oninput = draw;
parts.row.oninput = drawSlices;
parts.position.oninput = () => {
  place = parts.position.value - preview.first;
  setPlaying(false);
  draw();
};
for (const name of ["input", "click", "keydown"]) addEventListener(name, () => activeMs = performance.now());
addEventListener("input", () => say(parts.refusal, ""));
// A file that is dropped anywhere else is the clip. The browser would leave the page to show it.
addEventListener("dragover", event => event.preventDefault());
addEventListener("drop", event => {
  if (event.target.closest(".drop") || !event.dataTransfer.files.length) return;
  event.preventDefault();
  const input = Object.assign(document.querySelector("#drop-clip input"), { files: event.dataTransfer.files });
  input.dispatchEvent(new Event("change", { bubbles: true }));
});
listen("opened", refusal => {
  say(parts.refusal, refusal);
  trigger("input");
});
listen("mark", mark => {
  if (!preview) return;
  setPlaying(false);
  mark(preview.first + place);
});
tick();
poll();
