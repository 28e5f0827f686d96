"use strict";
// User-supplied text is inserted only as text nodes, so it is never parsed as markup.
const cases = JSON.parse(document.getElementById("cases").textContent);
const COLORS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c564b"];
const MAX_LEGEND_CLASSES = 24, MARGIN = 50, NO_BAND = 255, PANEL_WIDTH = 250, PANEL_HEIGHT = 80;
const canvas = document.getElementById("map"), context = canvas.getContext("2d");

const getClassColor = (classIndex) => (classIndex < 0 ? "#8a939e" : COLORS[classIndex] ?? `hsl(${classIndex * 137.5} 55% 45%)`);
const getLabel = (index) => cases.classes[cases.classIndices[index]] ?? "";
const formatNumber = (number) => String(Number(number.toPrecision(Math.abs(number) < 1e4 ? 4 : 10)));

function appendElement(parent, tag, text = "", attributes = {}) {
  const isSvg = tag === "svg" || parent instanceof SVGElement;
  const child = document.createElementNS(`http://www.w3.org/${isSvg ? "2000/svg" : "1999/xhtml"}`, tag);
  child.textContent = text;
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
  return parent.appendChild(child);
}

function traceCircle(index, radius) {
  context.beginPath();
  context.arc(MARGIN + cases.points[index][0], MARGIN + cases.points[index][1], radius, 0, 2 * Math.PI);
}

function drawMap(selected, neighbors = []) {
  const radius = Math.max(3, Math.min(10, 200 / Math.sqrt(cases.points.length)));
  context.clearRect(0, 0, canvas.width, canvas.height);
  context.globalAlpha = 0.75;
  cases.classIndices.forEach((classIndex, index) => {
    context.fillStyle = getClassColor(classIndex);
    traceCircle(index, radius);
    context.fill();
  });
  context.globalAlpha = 1;
  for (const index of selected === undefined ? [] : [...neighbors, selected]) {
    context.lineWidth = index === selected ? 6 : 2;
    traceCircle(index, radius + 6);
    context.stroke();
  }
}

// Decode the arrays on first use, so that the page loads quickly.
let decodedArrays;
function getDecodedArrays() {
  const types = {
    neighbors: Uint32Array, distances: Float32Array, spans: Float64Array, ranges: Float64Array,
    bands: Uint8Array, offsets: Uint32Array, points: Uint8Array,
  };
  return (decodedArrays ??= Object.fromEntries(Object.entries(types).map(([name, Type]) => {
    const text = atob(document.getElementById(`packed-${name}`).textContent);
    const bytes = new Uint8Array(text.length);
    for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
    return [name, new Type(bytes.buffer)];
  })));
}

function drawPanel(parent, series, channel) {
  const { spans, ranges, bands, offsets, points } = getDecodedArrays();
  const panel = series * cases.channels.length + channel, count = cases.bandTimes;
  const isObserved = offsets[panel + 1] > offsets[panel], figure = appendElement(parent, "figure");
  appendElement(figure, "figcaption", cases.channels[channel] + (isObserved ? "" : " (not measured)"));
  if (Number.isNaN(ranges[2 * panel])) return;
  const svg = appendElement(figure, "svg", "", { viewBox: `-52 -6 ${PANEL_WIDTH + 58} ${PANEL_HEIGHT + 24}` });
  const scaleY = (byte) => PANEL_HEIGHT * (1 - byte / 254);
  const getBandPoints = (row) => Array.from(
    bands.subarray((3 * panel + row) * count, (3 * panel + row + 1) * count),
    (byte, index) => `${(PANEL_WIDTH * (index + 0.5)) / count},${scaleY(byte)}`,
  );
  appendElement(svg, "path", "", { class: "gridline", d: `M0 0v${PANEL_HEIGHT}h${PANEL_WIDTH}`, fill: "none" });
  if (bands[3 * panel * count] !== NO_BAND) {
    appendElement(svg, "polygon", "", { class: "band curve-1", points: [...getBandPoints(1), ...getBandPoints(2).reverse()].join(" ") });
    appendElement(svg, "polyline", "", { class: "curve-1", points: getBandPoints(0).join(" ") });
  }
  for (let index = offsets[panel]; index < offsets[panel + 1]; index++) {
    appendElement(svg, "circle", "", { cx: (PANEL_WIDTH * points[2 * index]) / 255, cy: scaleY(points[2 * index + 1]), r: 1.8 });
  }
  appendElement(svg, "text", formatNumber(ranges[2 * panel]), { x: -5, y: PANEL_HEIGHT, "text-anchor": "end" });
  appendElement(svg, "text", formatNumber(ranges[2 * panel + 1]), { x: -5, y: 6, "text-anchor": "end" });
  appendElement(svg, "text", formatNumber(spans[2 * series]), { x: 0, y: PANEL_HEIGHT + 14 });
  appendElement(svg, "text", `${formatNumber(spans[2 * series + 1])} ${cases.unit}`, { x: PANEL_WIDTH, y: PANEL_HEIGHT + 14, "text-anchor": "end" });
}

function showSeries(series) {
  const { neighbors, distances } = getDecodedArrays(), count = neighbors.length / cases.ids.length;
  const nearest = neighbors.subarray(series * count, (series + 1) * count);
  const details = document.getElementById("case"), panels = document.getElementById("panels");
  details.replaceChildren();
  panels.replaceChildren();
  appendElement(details, "h3", `Series ${cases.ids[series]}` + (getLabel(series) && `, labelled ${getLabel(series)}`));
  const table = appendElement(details, "table"), header = appendElement(table, "tr");
  for (const title of ["nearest cases", "label", "distance"]) appendElement(header, "th", title);
  nearest.forEach((neighbor, rank) => {
    const row = appendElement(table, "tr");
    appendElement(appendElement(row, "td"), "button", cases.ids[neighbor]).onclick = () => showSeries(neighbor);
    appendElement(row, "td", getLabel(neighbor));
    appendElement(row, "td", formatNumber(distances[series * count + rank]));
  });
  appendElement(details, "p", "Below, dots are its measurements, and each line an estimate with its 90% band.", { class: "note" });
  cases.channels.forEach((_, channel) => drawPanel(panels, series, channel));
  drawMap(series, nearest);
}

cases.classes.slice(0, MAX_LEGEND_CLASSES).forEach((name, classIndex) => {
  const entry = appendElement(document.getElementById("classes"), "span");
  appendElement(entry, "i").style.color = getClassColor(classIndex);
  entry.append(name);
});
drawMap();
canvas.style.cursor = "pointer";
canvas.onclick = (event) => {
  const scale = canvas.width / canvas.clientWidth;
  const pixelDistances = cases.points.map(([x, y]) =>
    Math.hypot(MARGIN + x - event.offsetX * scale, MARGIN + y - event.offsetY * scale));
  showSeries(pixelDistances.indexOf(Math.min(...pixelDistances)));
};
document.getElementById("find").oninput = (event) => {
  const series = cases.ids.indexOf(event.target.value.trim());
  if (series >= 0) showSeries(series);
};
