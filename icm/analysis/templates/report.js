"use strict";

const DRAWN_AT_ONCE = 24; // the rest wait until they are scrolled to, or unfolded
const CONFIG = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
  toImageButtonOptions: { format: "svg" },
};

// Draws the plot, or draws it again, with the traces that its section's legend has ticked.
function draw(plot) {
  const { data, layout } = JSON.parse(plot.nextElementSibling.textContent);
  const boxes = plot.closest("section").querySelectorAll(".legend input:not(:checked)");
  const hidden = new Set(Array.from(boxes, (box) => box.value));
  for (const trace of data.filter((trace) => trace.meta)) {
    trace.visible = !hidden.has(trace.meta.colour) && !(trace.meta.seed && hidden.has("seeds"));
  }
  Plotly.react(plot, data, { ...layout, uirevision: true }, CONFIG);
}

const nearTheScreen = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      nearTheScreen.unobserve(target);
      draw(target);
    }
  },
  { rootMargin: "800px" },
);
document.querySelectorAll(".plot").forEach((plot, index) => {
  if (index < DRAWN_AT_ONCE && !plot.closest("details:not([open])")) draw(plot);
  else nearTheScreen.observe(plot);
});

for (const legend of document.querySelectorAll(".legend")) {
  legend.addEventListener("change", () => legend.closest("section").querySelectorAll("figure .plot").forEach(draw));
}

// The number that a cell starts with, as in "1,024", "31.5k" or "-110.2 [-120.0, -99.1]"; else NaN.
function leadingNumber(text) {
  const match = /^(-?[\d.]+(?:e[-+]?\d+)?)([kM]?)(?:$|[ %])/.exec(text.replaceAll(",", ""));
  return match ? Number(match[1]) * { "": 1, k: 1e3, M: 1e6 }[match[2]] : NaN;
}

// Cells without a number, such as "not reached", come last in either direction.
function compareCells(first, second, direction) {
  const [a, b] = [leadingNumber(first), leadingNumber(second)];
  if (isNaN(a) !== isNaN(b)) return isNaN(a) ? 1 : -1;
  return direction * (isNaN(a) ? first.localeCompare(second, "en", { numeric: true }) : a - b);
}

for (const title of document.querySelectorAll("th")) {
  title.addEventListener("click", () => {
    const direction = title.ariaSort === "ascending" ? -1 : 1;
    for (const other of title.parentElement.cells) other.ariaSort = null;
    title.ariaSort = direction > 0 ? "ascending" : "descending";
    const body = title.closest("table").tBodies[0];
    const text = (row) => row.cells[title.cellIndex].textContent;
    body.append(...Array.from(body.rows).sort((a, b) => compareCells(text(a), text(b), direction)));
  });
}
