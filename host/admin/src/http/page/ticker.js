// A worker that ticks every second. The page's own timers slow to one a minute while its tab is hidden.

setInterval(() => postMessage(null), 1000);
