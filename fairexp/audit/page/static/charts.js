// The charts, drawn by Plotly. Each function draws from scratch, at the width that its element has now.

const styles = getComputedStyle(document.documentElement);
const colour = (name) => styles.getPropertyValue(`--${name}`).trim();
const groupColour = (attribute, code) => colour(`group-${attribute.drawn.indexOf(code)}`);
const faint = (hex, opacity) => `rgba(${[1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16))},${opacity})`;
// Line styles as well as colours, for readers who see few colours and for printers that have none.
const DASHES = ["solid", "dash", "dot", "dashdot"];

// Plotly reads a few HTML tags in any label, so a name from the data is escaped first.
const asText = (name) => name.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const shortened = (name, most = 26) => asText(name.length > most ? `${name.slice(0, most - 1)}…` : name);

function axis(title, more = {}) {
  const line = colour("line");
  const named = title ? { title: { text: title, standoff: 8 } } : {};
  return { ...named, fixedrange: true, automargin: true, zeroline: false, gridcolor: line, linecolor: line, ...more };
}

function plot(element, traces, layout) {
  const base = {
    width: element.clientWidth,
    height: element.clientHeight,
    margin: { l: 8, r: 12, t: 8, b: 8 },
    font: { family: styles.fontFamily, size: 12, color: colour("soft") },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", itemclick: false, itemdoubleclick: false },
    hovermode: "closest",
    dragmode: false,
  };
  Plotly.react(element, traces, { ...base, ...layout }, { displayModeBar: false, typesetMath: false });
}

function ring(x, y) {
  const marker = { size: 15, color: "rgba(0,0,0,0)", line: { width: 2.5, color: colour("ink") } };
  return { x, y, mode: "markers", marker, hoverinfo: "skip", showlegend: false, cliponaxis: false };
}

/** One measure along one slider, with its interval as a band. */
function drawMeasure(element, name, { kind, settings, setting }) {
  const { of, write, mark, ticks = "", scale = 1 } = MEASURES[name];
  const shown = settings.filter((each) => each.value !== null);
  // A grid of lam is seldom even, so its models are spaced evenly and labelled.
  const x = shown.map((each, place) => (kind === "training" ? place : each.value));
  const estimates = shown.map(of);
  const [y, low, high] = [0, 1, 2].map((part) => estimates.map((each) => (each[part] === null ? null : each[part] * scale)));
  const tone = colour(kind);
  const edge = { x, mode: "lines", line: { width: 0 }, hoverinfo: "skip" };
  const text = shown.map((each, place) => `${REMEDIES[kind].value(each)}: ${write(estimates[place][0])}`);
  const here = shown.indexOf(setting);
  const traces = [
    { ...edge, y: low },
    { ...edge, y: high, fill: "tonexty", fillcolor: faint(tone, 0.14) },
    { x, y, text, mode: "lines", line: { color: tone, width: 2 }, hoverinfo: "text" },
    ...(here < 0 ? [] : [ring([x[here]], [y[here]])]),
  ];
  const start = of(settings[0])[0];
  const guide = mark ?? (settings[0].value === null && start !== null ? [start * scale, "unchanged"] : null);
  const line = { color: colour("soft"), width: 1, dash: "dot" };
  const shapes = guide ? [{ type: "line", xref: "paper", x0: 0, x1: 1, y0: guide[0], y1: guide[0], line }] : [];
  const last = kind === "training" ? x.at(-1) : 1;
  const tickvals = kind === "training" ? [0, last] : [0, 0.5, 1];
  const ticktext = tickvals.map((at) => (kind === "training" ? lamText(shown[at].value) : wholePercent(at)));
  const title = { text: guide ? `dotted: ${guide[1]}` : "", font: { size: 11 }, standoff: 4 };
  const xaxis = axis("", { title, tickvals, ticktext, range: [0, last], showgrid: false, tickangle: 0 });
  const margin = { l: 8, r: 22, t: 12, b: 42 };
  plot(element, traces, { showlegend: false, shapes, margin, xaxis, yaxis: axis("", { tickformat: ticks, nticks: 5 }) });
}

function drawPicture(element, attribute, level) {
  const { x, y, groups, enclosed } = attribute.picture;
  const traces = groups.flatMap((code, place) => {
    const cells = [...atob(enclosed[level][place])].map((cell) => cell.charCodeAt(0));
    const z = y.map((_, row) => cells.slice(row * x.length, (row + 1) * x.length));
    const tone = groupColour(attribute, code);
    const line = { color: tone, dash: DASHES[place % DASHES.length], width: 1.5, smoothing: 1 };
    const contour = { type: "contour", x, y, z, showlegend: false, hoverinfo: "skip" };
    return [
      { ...contour, line: { width: 0 }, fillcolor: faint(tone, 0.3), contours: { type: "constraint", operation: ">", value: 50 } },
      { ...contour, line, contours: { type: "constraint", operation: "=", value: 80 } },
      { x: [null], y: [null], mode: "lines", line: { ...line, width: 3 }, name: shortened(attribute.groups[code]) },
    ];
  });
  const exposed = attribute.remedies.repair.settings[0].exposed;
  const plain = { showticklabels: false, ticks: "", showgrid: false, showline: true };
  plot(element, traces, {
    xaxis: axis(`looks more like ${quoted(shortened(exposed))} →`, plain),
    yaxis: axis(`scored more ${shortened(report.words.positive)} →`, plain),
  });
}

function drawRoc(element, attribute, setting) {
  const rates = groupsAt(attribute, setting);
  const coin = { x: [0, 1], y: [0, 1], mode: "lines", line: { color: colour("line") }, showlegend: false, hoverinfo: "skip" };
  const traces = attribute.roc.flatMap(({ group, fpr, tpr }, place) => {
    const color = groupColour(attribute, group);
    const name = shortened(attribute.groups[group]);
    const now = rates.find((row) => row.code === group);
    const marker = { size: 12, color, line: { color: "white", width: 2 } };
    const text = `${name}: ${percent(now.fpr)} false positives, ${percent(now.tpr)} true positives`;
    return [
      { x: fpr, y: tpr, name, mode: "lines", line: { color, width: 2, dash: DASHES[place % DASHES.length] }, hoverinfo: "skip" },
      { x: [now.fpr], y: [now.tpr], text, mode: "markers", marker, showlegend: false, hoverinfo: "text", cliponaxis: false },
    ];
  });
  const share = { range: [0, 1.01], tickformat: ".0%" };
  plot(element, [coin, ...traces], { xaxis: axis("false-positive rate", share), yaxis: axis("true-positive rate", share) });
}

/** Cost against gap for every setting. Constant and broken models are crosses, and are not joined up. */
function drawComparison(element, attribute, sliders, rate, title) {
  const gapOf = (setting) => (setting.gaps[rate][0] === null ? null : 100 * setting.gaps[rate][0]);
  const marks = (entries) => ({
    x: entries.map(([, setting]) => gapOf(setting)),
    y: entries.map(([, setting]) => costOf(setting)[0]),
    text: entries.map(
      ([name, setting]) => `${name}<br>cost ${money(costOf(setting)[0])}, gap ${points(setting.gaps[rate][0])} points`,
    ),
    hoverinfo: "text",
    mode: "markers",
    cliponaxis: false,
  });
  const flagged = [];
  const traces = sliders.map(({ kind, settings, position }) => {
    const { title: remedy, value } = REMEDIES[kind];
    // All 99 false-positive rates would bury the other marks.
    const drawn = (place) => kind !== "thresholds" || (place > 0 && (place % 5 === 0 || place === position));
    const entries = settings.filter((_, place) => drawn(place)).map((each) => [`${remedy}: ${value(each)}`, each]);
    flagged.push(...entries.filter(([, each]) => flagOf(each)));
    const symbol = { repair: "square", thresholds: "circle", training: "diamond" }[kind];
    return {
      ...marks(entries.filter(([, each]) => !flagOf(each))),
      name: kind === "repair" && report.standIn ? `${remedy} (standard model)` : remedy,
      mode: kind === "thresholds" ? "markers" : "lines+markers",
      line: { color: colour(kind), width: 1.5 },
      marker: { symbol, color: colour(kind), size: 7 },
    };
  });
  if (flagged.length) {
    const marker = { symbol: "x-thin", size: 7, line: { width: 1.5, color: colour("soft") } };
    traces.push({ ...marks(flagged), name: "Constant or broken", marker });
  }
  const star = { symbol: "star", size: 16, color: colour("ink"), line: { color: "white", width: 1 } };
  traces.push({ ...marks([["The audited model", attribute.audited]]), name: "The audited model", marker: star });
  const moved = sliders.filter((slider) => !slider.unchanged).map((slider) => slider.setting);
  traces.push(ring(moved.map(gapOf), moved.map((setting) => costOf(setting)[0])));
  const reason = { text: "This gap is undefined.", xref: "paper", yref: "paper", x: 0.5, y: 0.5, showarrow: false };
  plot(element, traces, {
    annotations: gapOf(attribute.audited) === null ? [reason] : [],
    xaxis: axis(`gap in ${title}, in points`, { rangemode: "tozero" }),
    yaxis: axis("cost", { tickformat: ",~r" }),
  });
}

function drawMap(element) {
  const { columns, cells } = report.map;
  const places = columns.map((_, place) => place);
  const [z, text] = BOTH.map(() => places.map(() => places.map(() => null)));
  for (const { x, y, nmi, p } of cells.filter((cell) => cell.nmi !== null)) {
    // Most links are weak. By its root, a weak one can still be told from none.
    z[y][x] = Math.sqrt(nmi);
    const chance = p < 0.001 ? "under 0.001" : fixed(p, 3);
    text[y][x] = `${asText(columns[x])} and ${asText(columns[y])}<br>${fixed(nmi, 3)}; adjusted p ${chance}`;
  }
  const steps = [0, 0.01, 0.1, 0.3, 0.6, 1];
  const colorbar = { tickvals: steps.map(Math.sqrt), ticktext: steps.map(String), thickness: 10, len: 0.4, outlinewidth: 0, x: 0.9, y: 0.78 };
  const colorscale = [[0, "#f3f1ea"], [0.25, "#9cc5d6"], [0.55, "#2f7ba6"], [1, "#12304d"]];
  const heat = { type: "heatmap", z, text, zmin: 0, zmax: 1, xgap: 2, ygap: 2, colorscale, colorbar };
  const tested = (test, marker) => {
    const chosen = cells.filter((cell) => cell.test === test);
    return { x: chosen.map((cell) => cell.x), y: chosen.map((cell) => cell.y), mode: "markers", marker, hoverinfo: "skip" };
  };
  const names = { tickvals: places, ticktext: columns.map((name) => shortened(name)), showgrid: false };
  const traces = [
    { ...heat, hoverinfo: "text", hoverongaps: false },
    tested("linked", { size: 6, color: colour("ink"), line: { color: "white", width: 1 } }),
    tested("sparse", { size: 5, symbol: "x-thin", line: { color: colour("soft"), width: 1 } }),
  ];
  element.style.height = `${170 + 24 * columns.length}px`;
  plot(element, traces, {
    showlegend: false,
    xaxis: axis("", { ...names, range: [-0.5, columns.length - 1.5], tickangle: -45 }),
    yaxis: axis("", { ...names, range: [columns.length - 0.5, 0.5] }),
  });
}
