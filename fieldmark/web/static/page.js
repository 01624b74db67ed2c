// Joins the page's modules. Names reach the page as text nodes only, and the server escapes an explanation's HTML.

import { catchUp } from "./answers.js";
import { classView } from "./class_view.js";
import { classes, loadClasses } from "./classes.js";
import { compareView } from "./compare_view.js";
import { guideView, listGuide } from "./guide_view.js";
import { homeView, introduceModel } from "./home_view.js";
import { listenForPhotos } from "./intake.js";
import { loadFacts } from "./observer.js";
import { photoView } from "./photo_view.js";
import { showProblem } from "./problems.js";
import { redraw, startRouter } from "./router.js";
import { onChange, session } from "./session.js";
import { steadily } from "./steady.js";
import { drawTicks, listTicks } from "./ticks.js";

async function start() {
  try {
    await Promise.all([loadClasses(), loadFacts()]);
  } catch (error) {
    return showProblem(error.message, start);
  }
  // The server may have been started again, with another model.
  session.ticked = session.ticked.filter((name) => classes.has(name));
  introduceModel();
  listGuide();
  listTicks();
  onChange(() => {
    catchUp();
    steadily(() => {
      drawTicks();
      redraw();
    });
  });
  startRouter({ "": homeView, photo: photoView, guide: guideView, class: classView, compare: compareView });
}

listenForPhotos();
start();
