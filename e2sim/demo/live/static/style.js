// The colours and the plotly.js layout that all charts share.

const rootStyle = getComputedStyle(document.documentElement);

export const FONT = `12px ${rootStyle.getPropertyValue("--font")}`;

/** A colour variable of live.css, with an opacity from 0 to 1. */
export function getColour(name, opacity = 1) {
  const hex = rootStyle.getPropertyValue(`--${name}`).trim();
  const channels = [1, 3, 5].map((index) => parseInt(hex.slice(index, index + 2), 16));
  return `rgba(${channels.join(",")},${opacity})`;
}

/** plotly.js interprets tags and links in text, so a user's label must be escaped. */
export function escapeMarkup(label) {
  return label.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

export function createAxis(settings) {
  return { gridcolor: getColour("line"), zeroline: false, ticklabelstandoff: 4, fixedrange: true, ...settings };
}

export function renderChart(id, traces, layout) {
  const chart = document.getElementById(id);
  const defaults = {
    width: chart.clientWidth,
    height: chart.clientHeight,
    margin: { l: 54, r: 16, t: 8, b: 24 },
    font: { family: rootStyle.getPropertyValue("--font"), size: 12, color: getColour("muted") },
    showlegend: true,
    legend: { orientation: "h", traceorder: "normal", x: 0, y: 1, yanchor: "bottom", font: { size: 11 } },
    hovermode: "x",
    dragmode: false, // otherwise plotly.js cancels touch events, and a swipe cannot scroll the page
  };
  return Plotly.react(chart, traces, { ...defaults, ...layout }, { displayModeBar: false });
}
