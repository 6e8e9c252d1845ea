// Saves a file that the server has just made.

follow((file) => {
  if (!file) return;
  make("a", { href: file.link, download: file.name }).click();
  props.value = null; // so that the same file can be asked for again
});
