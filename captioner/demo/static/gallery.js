// A batch's progress, its downloads, and a card for each photo.

const summary = make("div.summary");
const cards = make("ul.cards");
fill(element, summary, cards);

function card({ name, error, photo, text, confidence, unsure }) {
  const body = error
    ? [make("p.notice.error", {}, error)]
    : [
        make("img", { src: photo.link, alt: "" }),
        make("p", {}, unsure && make("span.badge", {}, "Unsure"), text),
      ];
  const score = !error && make("span", { title: "Confidence" }, percent(confidence));
  return make("li.card", {}, body, make("p.file", {}, make("span", {}, name), score));
}

follow((batch) => {
  if (!batch) return;
  const count = (key) => batch.cards.filter((item) => item[key]).length;
  const [failed, unsure] = [count("error"), count("unsure")];
  const parts = [`${batch.cards.length - failed} of ${batch.total} captioned`, unsure && `${unsure} unsure`, failed && `${failed} failed`];
  const links = Object.entries(batch.downloads ?? {}).map(([format, href]) =>
    make("a.action", { href, download: `captions.${format}` }, `Download ${format}`),
  );
  const progress = make("progress", { max: batch.total, value: batch.cards.length, "aria-label": "Progress" });
  fill(summary, make("strong", { role: "status" }, parts.filter(Boolean).join(", ")), batch.downloads ? links : progress);
  fill(cards, batch.cards.map(card));
});
