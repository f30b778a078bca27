for (const slider of document.querySelectorAll(".compare input")) {
  slider.addEventListener("input", () => slider.parentNode.style.setProperty("--split", `${slider.value}%`));
}
document.getElementById("zoom").addEventListener("change", ({ target }) => {
  document.body.style.setProperty("--zoom", target.checked ? 2 : 1);
});
