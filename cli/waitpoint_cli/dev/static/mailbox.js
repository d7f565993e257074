// Shows new mail as it comes, unless that would lose what is being typed.
setInterval(async () => {
  const status = await fetch("/status").then((reply) => reply.json()).catch(() => null);
  document.getElementById("stopped").hidden = Boolean(status);
  if (!status) return;
  document.getElementById("now").textContent = status.now;
  if (status.version !== document.body.dataset.version && !document.querySelector("input").value) {
    location.replace(location.pathname === "/skip" ? "/" : location.href);
  }
}, 1000);
