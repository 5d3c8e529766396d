// Plotly draws the charts with axes, from scratch and at the width that each has now. The small ones by group are SVG.

const styles = getComputedStyle(document.documentElement);
const colour = (name) => styles.getPropertyValue(`--${name}`).trim();
const faint = (hex, opacity) => `rgba(${[1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16))},${opacity})`;

function axis(title, more = {}) {
  const line = colour("line");
  const named = title ? { title: { text: title, standoff: 8 } } : {};
  return { ...named, fixedrange: true, automargin: true, zeroline: false, gridcolor: line, linecolor: line, ...more };
}

function plot(chart, traces, layout) {
  if (!chart.checkVisibility()) return;
  const base = {
    width: chart.clientWidth,
    height: chart.clientHeight,
    margin: { l: 8, r: 12, t: 8, b: 8 },
    font: { family: styles.fontFamily, size: 12, color: colour("soft") },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: false,
    hovermode: "closest",
    dragmode: false,
  };
  Plotly.react(chart, traces, { ...base, ...layout }, { displayModeBar: false, typesetMath: false });
}

function ring(x, y) {
  const marker = { size: 15, color: "rgba(0,0,0,0)", line: { width: 2.5, color: colour("ink") } };
  return { x, y, mode: "markers", marker, hoverinfo: "skip", cliponaxis: false };
}

const GAP = { ticks: ",~r", scale: 100 };
/** How each measure is drawn. `mark` is a line to read it against. */
const AXES = {
  cost: { ticks: ",~r" },
  ratio: { mark: [0.8, "four-fifths"] },
  ber: { ticks: ".0%", mark: [0.5, "a coin"] },
  accuracy: { ticks: ".1~%" },
  selected: { ticks: ".0%" },
  selection_rate: GAP,
  fpr: GAP,
  tpr: GAP,
};

// Plotly widens a margin to fit its labels only after drawing, which is too late for paper.
const DIGIT_WIDTH = 7.5;
const roomFor = (texts) => 10 + DIGIT_WIDTH * Math.max(4, ...texts.map((text) => text.length));

/** One measure along one slider, with its interval as a band. */
function drawMeasure(chart, name, { kind, settings, setting, unrepaired }) {
  const { mark, ticks = "", scale = 1 } = AXES[name];
  const shown = (unrepaired ? [unrepaired, ...settings.slice(1)] : settings).filter((each) => each.value !== null);
  // A grid of lam is seldom even, so its models are spaced evenly and labelled.
  const x = shown.map((each, place) => (kind === "training" ? place : each.value));
  const measures = shown.map((each) => measureOf(name, each));
  const [y, low, high] = [0, 1, 2].map((part) => measures.map(({ values }) => (values[part] === null ? null : values[part] * scale)));
  const tone = colour(kind);
  const edge = { x, mode: "lines", line: { width: 0 }, hoverinfo: "skip" };
  const text = shown.map((each, place) => `${each.label}: ${measures[place].text}`);
  const here = shown.indexOf(setting);
  const traces = [
    { ...edge, y: low },
    { ...edge, y: high, fill: "tonexty", fillcolor: faint(tone, 0.14) },
    { x, y, text, mode: "lines", line: { color: tone, width: 2 }, hoverinfo: "text" },
    ...(here < 0 ? [] : [ring([x[here]], [y[here]])]),
  ];
  const start = measureOf(name, settings[0]).values[0];
  const guide = mark ?? ((settings[0].value === null || unrepaired) && start !== null ? [start * scale, "unchanged"] : null);
  const line = { color: colour("soft"), width: 1, dash: "dot" };
  const shapes = guide ? [{ type: "line", xref: "paper", x0: 0, x1: 1, y0: guide[0], y1: guide[0], line }] : [];
  const last = kind === "training" ? x.at(-1) : 1;
  const tickvals = kind === "training" ? [0, last] : [0, 0.5, 1];
  const ticktext = tickvals.map((at) => (kind === "training" ? shown[at].label.replace("penalty ", "") : `${100 * at}%`));
  const title = { text: guide ? `dotted: ${guide[1]}` : "", font: { size: 11 }, standoff: 4 };
  const xaxis = axis("", { title, tickvals, ticktext, range: [0, last], showgrid: false, tickangle: 0 });
  const amounts = name === "cost" && hasCosts() ? [...low, ...high] : [];
  // In so small a chart, 7,500,000 is written 7.5M.
  const isLong = amounts.some((amount) => Math.abs(amount) >= 1e5);
  const margin = { l: roomFor(isLong ? ["−1.25M"] : amounts.map(money)), r: 22, t: 12, b: 42 };
  plot(chart, traces, { shapes, margin, xaxis, yaxis: axis("", { tickformat: isLong ? "~s" : ticks, nticks: 5 }) });
}

function drawPicture(figure, { own, rest }, { position, settings }) {
  for (const side of figure.querySelectorAll("[data-moment]")) {
    const level = side.dataset.moment === "before" ? 0 : position;
    const outlines = [...rest[level], ...own[level]];
    side.querySelectorAll("path").forEach((path, place) => path.setAttribute("d", outlines[place]));
    const amount = settings[level].label;
    side.querySelector("small").textContent = side.dataset.moment === "before" ? "Before" : `Repair: ${amount}`;
  }
}

function markRoc(figure, setting) {
  const [fpr, tpr] = setting.roc.map((rates) => 100 * rates[figure.dataset.roc]);
  figure.querySelector("circle").setAttribute("transform", `translate(${fpr} ${100 - tpr})`);
}

/** Cost against gap for every setting. Constant and broken models are crosses, and are not joined up. */
function drawComparison(chart, attribute, sliders, rate, title) {
  const gapOf = ({ measures }) => (measures[rate].values[0] === null ? null : 100 * measures[rate].values[0]);
  const heightOf = (setting) => costMeasure(setting).values[0];
  const marks = (entries) => ({
    x: entries.map(([, setting]) => gapOf(setting)),
    y: entries.map(([, setting]) => heightOf(setting)),
    text: entries.map(
      ([name, setting]) => `${name}<br>cost ${costMeasure(setting).text}, gap ${setting.measures[rate].text}, ${setting.measures.selected.text} selected`,
    ),
    hoverinfo: "text",
    mode: "markers",
    cliponaxis: false,
  });
  const flagged = [];
  const traces = sliders.map(({ kind, title: remedy, settings, position, unrepaired }) => {
    // All 99 false-positive rates would bury the other marks.
    const drawn = (place) => kind !== "thresholds" || (place > 0 && (place % 5 === 0 || place === position));
    const entries = [unrepaired ?? settings[0], ...settings.slice(1)].filter((_, place) => drawn(place)).map((each) => [`${remedy}: ${each.label}`, each]);
    flagged.push(...entries.filter(([, each]) => each.isFaulty));
    const symbol = { repair: "square", thresholds: "circle", training: "diamond" }[kind];
    return {
      ...marks(entries.filter(([, each]) => !each.isFaulty)),
      mode: kind === "thresholds" ? "markers" : "lines+markers",
      line: { color: colour(kind), width: 1.5 },
      marker: { symbol, color: colour(kind), size: 7 },
    };
  });
  if (flagged.length) {
    const marker = { symbol: "x-thin", size: 7, line: { width: 1.5, color: colour("soft") } };
    traces.push({ ...marks(flagged), marker });
  }
  const star = { symbol: "star", size: 16, color: colour("ink"), line: { color: "white", width: 1 } };
  traces.push({ ...marks([["The audited model", attribute.audited]]), marker: star });
  const moved = sliders.filter((slider) => !slider.unchanged).map((slider) => slider.setting);
  traces.push(ring(moved.map(gapOf), moved.map(heightOf)));
  const reason = { text: "This gap is undefined.", xref: "paper", yref: "paper", x: 0.5, y: 0.5, showarrow: false };
  const labels = traces.flatMap((trace) => trace.y).filter((cost) => cost !== null).map(money);
  plot(chart, traces, {
    margin: { l: 24 + roomFor(labels), r: 12, t: 8, b: 48 },
    annotations: gapOf(attribute.audited) === null ? [reason] : [],
    xaxis: axis(`gap in ${title}, in points`, { rangemode: "tozero" }),
    yaxis: axis("cost", { tickformat: ",~r" }),
  });
}
