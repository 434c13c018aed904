// The audit page. Times are seconds from the first frame, and coordinates are fractions of the frame.
// Names come from users, so they are only ever assigned as text or as attribute values.

const getElement = (id) => document.getElementById(id);
const { summary, evidence, tiles, previews } = JSON.parse(getElement("data").textContent);
const DIRECTIONS = ["in", "out"];
const VERDICT_SYMBOLS = { unreviewed: "", right: "✓ ", wrong: "✕ ", missed: "+ " };
const VIEWER_RADIUS_SECONDS = Math.max(summary.tileSeconds * 0.3, summary.previewSeconds * 2);
const counted = summary.counted.map((crossing, index) => ({ ...crossing, ...evidence[index], index }));

// State: `verdicts` has one entry for each counted crossing, and `missed` lists the crossings that were not counted.

function createInitialState() {
  const getVerdict = ({ trueTime }) => (!summary.hasTruth ? "unreviewed" : trueTime === null ? "wrong" : "right");
  return { verdicts: counted.map(getVerdict), missed: [...summary.missed] };
}

function loadState() {
  try {
    return JSON.parse(localStorage.getItem(summary.storageKey)) ?? createInitialState();
  } catch {
    getElement("storage-error").hidden = false;
    return createInitialState();
  }
}

let state = loadState();

function commitState() {
  try {
    localStorage.setItem(summary.storageKey, JSON.stringify(state));
  } catch {
    getElement("storage-error").hidden = false;
  }
}

const getVerdict = (crossing) => state.verdicts[crossing.index] ?? "missed";
const listCrossings = () => [...counted, ...state.missed].sort((first, second) => first.time - second.time);
const countUnreviewed = () => state.verdicts.filter((verdict) => verdict === "unreviewed").length;

// Elements and formatting

function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** Formats seconds as M:SS or H:MM:SS, with `decimalCount` decimals. */
function formatTime(time, decimalCount = 1) {
  const rounded = Number(time.toFixed(decimalCount));
  const seconds = (rounded % 60).toFixed(decimalCount).replace(/^\d\b/, "0$&");
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${seconds}` : `${minutes}:${seconds}`;
}

const formatRatio = (part, total) => (total ? `${Number(((100 * part) / total).toFixed(1))}%` : "–");
const clamp = (value, minimum, maximum) => Math.min(Math.max(value, minimum), maximum);

// Frames

const toPixels = ([x, y]) => [x * summary.width, y * summary.height];

function toRectangle([left, top, right, bottom]) {
  const [[x, y], [width, height]] = [toPixels([left, top]), toPixels([right - left, bottom - top])];
  return { x, y, width, height };
}

/** Returns a line, and if `labelSize` is not 0, an arrow in its "in" direction with its name. */
function drawLine(line, labelSize, isSelected) {
  const points = line.points.map(toPixels);
  const group = createSvgElement("g", { class: isSelected ? "" : "other-line" });
  group.append(createSvgElement("polyline", { class: "line", points }));
  if (!labelSize) return group;
  const [[x0, y0], [x1, y1]] = points;
  const [dx, dy] = [x1 - x0, y1 - y0].map((offset) => (offset * labelSize) / Math.hypot(x1 - x0, y1 - y0));
  const locate = (across, along = 0) => [(x0 + x1) / 2 + across * dy + along * dx, (y0 + y1) / 2 - across * dx + along * dy];
  const arrow = [locate(0), locate(1.5), locate(1, 0.4), locate(1.5), locate(1, -0.4)];
  const createLabel = ([x, y], text) => createSvgElement("text", { x, y, "font-size": labelSize }, text);
  group.append(createSvgElement("polyline", { class: "line", points: arrow }), createLabel(locate(2.3), "in"));
  const namePosition = [x0 + (x1 - x0) / 5, y0 + (y1 - y0) / 5];
  if (summary.lines.length > 1) group.append(createLabel(namePosition, line.name));
  return group;
}

/** Returns an image that covers `crop` of the frame, with the lines, and with head boxes and a path if given. */
function drawFrame({ image, crop = [0, 0, 1, 1], boxes = [], path, line }, hasLabels) {
  const rectangle = toRectangle(crop);
  const labelSize = hasLabels ? Math.max(rectangle.width, rectangle.height) / 24 : 0;
  const svg = createSvgElement(
    "svg",
    { viewBox: Object.values(rectangle).join(" "), role: "img", "aria-label": "Video frame" },
    createSvgElement("image", { ...rectangle, href: image, preserveAspectRatio: "none" }),
    ...summary.lines.map((item) => drawLine(item, labelSize, (line ?? item.name) === item.name)),
    ...boxes.map((box) => createSvgElement("rect", { class: "box", ...toRectangle(box) })),
  );
  if (path) {
    const isVisible = (point) => point.every((value, axis) => crop[axis] < value && value < crop[axis + 2]);
    const points = path.slice(0, path.findLastIndex(isVisible) + 1 || path.length).map(toPixels);
    const [cx, cy] = points.at(-1);
    svg.append(
      createSvgElement("polyline", { class: "path", points }),
      createSvgElement("circle", { cx, cy, r: rectangle.width / (hasLabels ? 120 : 32) }),
    );
  }
  return svg;
}

/** Returns the preview that is closest to `time`, but no later than half an interval: unchanged frames are omitted. */
const findPreview = (time) => previews.findLast((item) => item.time <= time + summary.previewSeconds / 2) ?? previews[0];

// Viewer

const viewerTime = getElement("viewer-time");
let selection = null;

function openViewer({ line, time, position, path }) {
  selection = { line, position, path };
  viewerTime.min = clamp(time - VIEWER_RADIUS_SECONDS, 0, summary.duration).toFixed(2);
  viewerTime.max = clamp(time + VIEWER_RADIUS_SECONDS, 0, summary.duration).toFixed(2);
  seekViewer(time);
  getElement("viewer").showModal();
}

function seekViewer(time) {
  viewerTime.value = time;
  const selectedTime = viewerTime.valueAsNumber;
  const preview = findPreview(selectedTime);
  const nearby = listCrossings()
    .filter((item) => item.line === selection.line && Math.abs(item.time - selectedTime) <= 1)
    .map((item) => `${getVerdict(item) === "missed" ? "missed" : "counted"} “${item.direction}” at ${formatTime(item.time)}`);
  viewerTime.ariaValueText = formatTime(selectedTime);
  getElement("viewer-title").textContent = `${selection.line} at ${formatTime(selectedTime)}`;
  getElement("viewer-frame").replaceChildren(drawFrame({ ...preview, ...selection }, true));
  getElement("viewer-note").textContent =
    `Frame at ${formatTime(preview.time)}, with its tracked heads. Within 1 s: ${nearby.join(", ") || "nothing counted"}.`;
}

const stepViewer = (step) => seekViewer(viewerTime.valueAsNumber + (step * summary.tileSeconds) / 50);

function addMissed(direction) {
  const crossing = { time: viewerTime.valueAsNumber, line: selection.line, direction };
  // A viewer that was opened from a counted crossing has the position of another head.
  state.missed.push({ ...crossing, position: selection.path ? undefined : selection.position });
  getElement("viewer").close();
  commitState();
  renderAll();
}

// Crossings. Cards and markers are cached, so that a verdict updates two elements however long the recording is.

const views = new WeakMap();
const strips = new Map();
const getStripKey = (line, time) => `${Math.floor(time / summary.tileSeconds)} ${line}`;

function getView(crossing) {
  if (!views.has(crossing)) views.set(crossing, { card: createCard(crossing), marker: createMarker(crossing) });
  return views.get(crossing);
}

function createCard(crossing) {
  const card = getElement("card").content.firstElementChild.cloneNode(true);
  const { time, line, direction, trackId } = crossing;
  const isCounted = "index" in crossing;
  const origin = !isCounted ? "Missed" : summary.hasTruth && crossing.trueTime === null ? "Not in truth" : `ID ${trackId}`;
  card.ariaLabel = `${line}, ${direction}, ${formatTime(time)}`;
  card.querySelector(".time").textContent = formatTime(time);
  card.querySelector(".direction").textContent = direction;
  card.querySelector(".description").textContent = `${origin} · ${line}`;
  const thumbnail = card.querySelector(".thumbnail");
  thumbnail.ariaLabel = `Show the frames at ${formatTime(time)}`;
  thumbnail.append(drawFrame(isCounted ? { ...crossing, boxes: [crossing.box] } : { ...findPreview(time), line }, false));
  thumbnail.onclick = () => openViewer(crossing);
  for (const button of card.querySelectorAll("[value]")) {
    button.onclick = () => {
      if (isCounted) return setVerdict(crossing, getVerdict(crossing) === button.value ? "unreviewed" : button.value);
      focusAdjacentCard(card, 1);
      state.missed = state.missed.filter((item) => item !== crossing);
      commitState();
      renderAll();
    };
  }
  card.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const verdict = { r: "right", w: "wrong" }[event.key.toLowerCase()];
    if (verdict && isCounted) setVerdict(crossing, verdict);
    if (verdict || getArrowStep(event)) {
      event.preventDefault();
      focusAdjacentCard(card, getArrowStep(event) ?? 1);
    }
  };
  return card;
}

const getArrowStep = (event) => ({ ArrowLeft: -1, ArrowRight: 1 })[event.key];

function focusAdjacentCard(card, step) {
  (step > 0 ? card.nextElementSibling : card.previousElementSibling)?.querySelector(".thumbnail").focus();
}

function createMarker({ time, passageTime = time, position }) {
  const className = `marker ${position === undefined ? "unlocated" : position > 0.75 ? "low" : ""}`;
  const marker = createElement("div", { className }, createElement("span"));
  marker.style.left = `${100 * ((passageTime / summary.tileSeconds) % 1)}%`;
  marker.style.top = `${100 * (position ?? 0.5)}%`;
  return marker;
}

function setVerdict(crossing, verdict) {
  state.verdicts[crossing.index] = verdict;
  commitState();
  renderVerdict(crossing);
  renderScores();
}

function renderVerdict(crossing) {
  const [{ card, marker }, verdict] = [getView(crossing), getVerdict(crossing)];
  card.dataset.verdict = marker.dataset.verdict = verdict;
  marker.firstChild.textContent = VERDICT_SYMBOLS[verdict] + crossing.direction;
  for (const value of ["right", "wrong"]) card.querySelector(`[value=${value}]`).ariaPressed = value === verdict;
}

function renderAll() {
  const shownVerdicts = { unreviewed: ["unreviewed"], errors: ["wrong", "missed"] }[getElement("filter").value];
  const container = getElement("cards");
  const shownCards = new Set();
  for (const marker of document.querySelectorAll(".marker")) marker.remove();
  for (const crossing of listCrossings()) {
    const { card, marker } = getView(crossing);
    renderVerdict(crossing);
    strips.get(getStripKey(crossing.line, crossing.passageTime ?? crossing.time))?.append(marker);
    if (shownVerdicts?.includes(getVerdict(crossing)) ?? true) shownCards.add(card);
  }
  // Cards that stay are not moved, because moving an element takes the focus from it.
  for (const card of [...container.children]) if (!shownCards.has(card)) card.remove();
  let nextCard = container.firstElementChild;
  for (const card of shownCards) {
    if (card === nextCard) nextCard = card.nextElementSibling;
    else container.insertBefore(card, nextCard);
  }
  getElement("no-cards").hidden = shownCards.size > 0;
  renderScores();
}

// Slit-scans

function createTile({ line, start, image }) {
  const seconds = Math.min(summary.tileSeconds, summary.duration - start);
  const scanImage = createElement("img", { src: image, alt: "", loading: "lazy", draggable: false });
  scanImage.style.clipPath = `inset(0 ${100 * (1 - seconds / summary.tileSeconds)}% 0 0)`;
  const ariaLabel = `Slit-scan of ${line} from ${formatTime(start, 0)}`;
  const strip = createElement("div", { className: "strip", tabIndex: 0, role: "button", ariaLabel }, scanImage);
  strips.set(getStripKey(line, start), strip);
  let cursorSeconds = 0;
  const moveCursor = (offset) => {
    cursorSeconds = clamp(offset, 0, seconds);
    strip.style.setProperty("--cursor", `${(100 * cursorSeconds) / summary.tileSeconds}%`);
  };
  strip.onclick = (event) => {
    const { left, top, width, height } = strip.getBoundingClientRect();
    moveCursor(((event.clientX - left) / width) * summary.tileSeconds);
    openViewer({ line, time: start + cursorSeconds, position: clamp((event.clientY - top) / height, 0, 1) });
  };
  strip.onkeydown = (event) => {
    if (getArrowStep(event)) moveCursor(cursorSeconds + (getArrowStep(event) * summary.tileSeconds) / 50);
    else if (["Enter", " "].includes(event.key)) openViewer({ line, time: start + cursorSeconds });
    else return;
    event.preventDefault();
  };
  const offsets = [0, 1, 2, 3, 4].map((index) => (index * summary.tileSeconds) / 5).filter((offset) => offset < seconds);
  const ticks = offsets.map((offset) => createElement("span", {}, formatTime(start + offset, 0)));
  return createElement("div", {}, strip, createElement("div", { className: "axis", ariaHidden: true }, ...ticks));
}

// Scores

function computeScore(crossings) {
  const counts = { unreviewed: 0, right: 0, wrong: 0, missed: 0 };
  for (const crossing of crossings) counts[getVerdict(crossing)] += 1;
  const { unreviewed, right, wrong, missed } = counts;
  return {
    counted: unreviewed + right + wrong,
    right,
    wrong,
    missed,
    precision: formatRatio(right, right + wrong),
    recall: formatRatio(right, right + missed),
    f1: formatRatio(2 * right, 2 * right + wrong + missed),
  };
}

function renderScores() {
  const crossings = [...counted, ...state.missed];
  const total = computeScore(crossings);
  const createRow = (name, score) =>
    createElement("tr", {}, createElement("th", { scope: "row" }, name), ...Object.values(score).map((value) => createElement("td", {}, value)));
  const rows = summary.lines.flatMap(({ name }) =>
    DIRECTIONS.map((direction) => {
      const group = crossings.filter((item) => item.line === name && item.direction === direction);
      return createRow(`${name} ${direction}`, computeScore(group));
    }),
  );
  getElement("scores").replaceChildren(...rows, createRow("Total", total));
  getElement("reviewed").textContent = `${total.right + total.wrong}/${total.counted}`;
  getElement("precision").textContent = total.precision;
  getElement("recall").textContent = total.recall;
  const isEdited = JSON.stringify(state) !== JSON.stringify(createInitialState());
  getElement("reset").hidden = !isEdited;
  getElement("basis").textContent = summary.hasTruth
    ? `Scored against the truth file${isEdited ? ", with your changes" : ""}. Crossings pair within 1 s.`
    : "Scored by your verdicts. Recall is too high until you have added every missed person.";
}

// Download

function downloadCsv() {
  const csvNames = new Map(summary.lines.map((line) => [line.name, line.csvName]));
  const quoteCell = (text) => (/[",]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
  const rows = listCrossings()
    .filter((crossing) => ["right", "missed"].includes(getVerdict(crossing)))
    .map((crossing) => [crossing.trueTime ?? crossing.time, csvNames.get(crossing.line), crossing.direction])
    .concat(summary.otherTruth)
    .sort((first, second) => first[0] - second[0])
    .map(([time, name, direction]) => `${time.toFixed(2)},${quoteCell(name)},${direction}\n`);
  const href = URL.createObjectURL(new Blob(["time,line,direction\n", ...rows], { type: "text/csv" }));
  createElement("a", { href, download: "crossings.csv" }).click();
}

function requestDownload() {
  const count = countUnreviewed();
  if (!count) return downloadCsv();
  getElement("unreviewed-title").textContent = `${count} not reviewed`;
  getElement("confirm-save").showModal();
}

function replaceState(newState) {
  state = newState;
  commitState();
  renderAll();
}

// Startup

getElement("save").onclick = requestDownload;
getElement("save-reviewed").onclick = downloadCsv;
getElement("save-all").onclick = () => {
  replaceState({ ...state, verdicts: state.verdicts.map((verdict) => (verdict === "unreviewed" ? "right" : verdict)) });
  downloadCsv();
};
getElement("reset").onclick = () => confirm("Discard your verdicts on this page?") && replaceState(createInitialState());
getElement("filter").onchange = renderAll;
getElement("earlier").onclick = () => stepViewer(-1);
getElement("later").onclick = () => stepViewer(1);
viewerTime.oninput = () => seekViewer(viewerTime.valueAsNumber);
getElement("viewer").onkeydown = (event) => {
  if (!getArrowStep(event)) return;
  event.preventDefault();
  stepViewer(getArrowStep(event));
};
for (const button of document.querySelectorAll("[data-missed]")) button.onclick = () => addMissed(button.dataset.missed);
// Another tab with the same page would otherwise overwrite this tab's verdicts with its stale ones.
addEventListener("storage", (event) => {
  if (event.key !== summary.storageKey) return;
  state = loadState();
  renderAll();
});

document.title = `${summary.source} · edgeheads audit`;
getElement("source").textContent = summary.source;
getElement("details").textContent = `${formatTime(summary.duration)} long · ${summary.width}×${summary.height}`;
getElement("overview").append(drawFrame({ image: previews[0].image }, true));
getElement("damage").hidden = !summary.damage;
getElement("damage").textContent = `The recording is damaged, and only its start was counted: ${summary.damage}`;
for (const { name } of summary.lines) {
  const lineTiles = tiles.filter((tile) => tile.line === name).map(createTile);
  getElement("slit-scans").append(createElement("h3", {}, name), createElement("div", { className: "tiles" }, ...lineTiles));
}
renderAll();
