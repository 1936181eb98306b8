"use strict";
const form = document.getElementById("calculator");
const model = JSON.parse(document.getElementById("calculator-model").textContent);

// A number and its restricted cubic spline, as in the note under the equation.
function terms(x, knots) {
  const cube = (knot) => Math.max(x - knot, 0) ** 3;
  const [before, last] = knots.slice(-2);
  const bend = (knot) =>
    cube(knot) - (cube(before) * (last - knot) - cube(last) * (before - knot)) / (last - before);
  return [x, ...knots.slice(0, -2).map((knot) => bend(knot) / (last - knots[0]) ** 2)];
}

function adds(input, value) {
  if (value === "") return input.gap;
  if (input.levels) return input.adds[value];
  const own = terms(Number(value), input.knots);
  return input.gap.map((_, output) => input.slopes.reduce((sum, slopes, at) => sum + slopes[output] * own[at], 0));
}

// The outputs are each cause's level and change. An exposure is the share of a bin that lies before the horizon.
function incidence({ link, baseline, trend }, outputs, exposures) {
  let [risk, alive] = [0, 1];
  exposures.forEach((exposure, bin) => {
    const rates = baseline.map((intercepts, cause) => {
      const eta = intercepts[bin] + outputs[2 * cause] + trend[bin] * outputs[2 * cause + 1];
      return link === "logit" ? Math.max(eta, 0) + Math.log1p(Math.exp(-Math.abs(eta))) : Math.exp(Math.min(eta, 600));
    });
    const total = rates.reduce((sum, rate) => sum + rate, 1e-300);
    risk -= (alive * Math.expm1(-exposure * total) * rates[0]) / total;
    alive *= Math.exp(-exposure * total);
  });
  return risk;
}

function show() {
  const fields = [...form.querySelectorAll("input, select")];
  const named = (test) => model.inputs.filter((input, at) => test(input, fields[at])).map((input) => input.name);
  const unread = named((_, field) => field.validity.badInput);
  const outside = named(({ range }, { value }) => range && value !== "" && (value < range[0] || value > range[1]));
  const parts = model.inputs.map((input, at) => adds(input, fields[at].value));
  const outputs = model.intercept.map((start, output) => parts.reduce((sum, part) => sum + part[output], start));
  form.querySelectorAll("output").forEach((output, at) => {
    const { hazards } = model;
    const risk = hazards ? incidence(hazards, outputs, hazards.exposures[at]) : 1 / (1 + Math.exp(-outputs[0]));
    output.dataset.risk = risk;
    output.textContent = unread.length || Number.isNaN(risk) ? "–" : `${(100 * risk).toFixed(risk < 0.01 ? 2 : 1)}%`;
  });
  form.querySelector("[role=status]").textContent =
    (unread.length ? `Not a number: ${unread.join(", ")}. ` : "") +
    (outside.length ? `Outside the training range, where nothing supports the risk: ${outside.join(", ")}.` : "");
}

form.addEventListener("input", show);
form.addEventListener("submit", (event) => event.preventDefault());
show();
