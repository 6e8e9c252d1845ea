// The server's limits and the files that it reads, from `page.py`.

export const settings = JSON.parse(document.getElementById("settings").textContent);

export const TOO_LARGE = `larger than the limit of ${settings.megabytes} MB`;
export const isTooLarge = (file) => file.size > settings.megabytes * 1e6;

export function splitSuffix(name) {
  const [, stem, suffix] = name.match(/^(.*[^/.])(\.[^./]*)$/s) ?? [name, name, ""];
  return [stem, suffix];
}
