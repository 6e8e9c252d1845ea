// A service worker that shows the page's stored copy while the server is down. `batch/storage.js` stores it.

self.oninstall = () => self.skipWaiting();

self.onfetch = (event) => {
  const { request } = event;
  if (request.mode !== "navigate" && !/\/page\/(static|examples)\//.test(request.url)) return;
  const stored = () => caches.match(request, { ignoreSearch: true, ignoreVary: true });
  event.respondWith(
    fetch(request).then(
      async (response) => (response.status >= 502 && (await stored())) || response,
      async () => (await stored()) ?? Response.error(),
    ),
  );
};
