// Joins the parts of the page.

import { addPhotos } from "./batch/adding.js";
import { showAll, startReview } from "./batch/review.js";
import { byId } from "./elements.js";
import { refreshOpenPane, showPhoto } from "./explore/panes.js";
import { warn, withdraw } from "./messages.js";
import { onModelChange } from "./models.js";
import { onPhotos } from "./picker.js";
import { currentTab, openTab, startTabs } from "./tabs.js";

startTabs(() => {
  byId("photo-picker").hidden = currentTab() === "batch";
  byId("photos-picker").hidden = currentTab() !== "batch";
  refreshOpenPane();
});
onModelChange(refreshOpenPane);

onPhotos(async ({ photos, others }) => {
  withdraw("photo");
  if (photos.length > 1) openTab("batch");
  if (currentTab() === "batch") {
    showAll(); // a search or a filter would hide the new photos
    await addPhotos(photos, others);
  } else if (photos[0]?.file) showPhoto(photos[0].file);
  else warn("photo", "That holds no photo.");
});

startReview((file) => {
  showPhoto(file);
  openTab("explore");
  byId("explore-tab").focus();
});
