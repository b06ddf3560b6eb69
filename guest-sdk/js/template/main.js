// Counts the visits of each user. An operator in TypeScript is in a main.ts instead.

import { Operator } from "wasmill-sdk";

/** The manifest keys this operator by `user`, so each user has a state of their own. */
export default class Visits extends Operator {
  // The fields of a record that it reads. It gets no others.
  fields = ["page"];

  /** @type {import("wasmill-sdk").ValueState<number>} */
  visits = this.setup.value("visits");

  /**
   * @param {{ page?: string }} view
   * @param {import("wasmill-sdk").Context} cx
   */
  onRecord({ page }, cx) {
    if (page === undefined) throw new Error("the view has no page");
    const visits = (this.visits.get(cx) ?? 0) + 1;
    this.visits.set(cx, visits);
    cx.emit({ user: cx.key, page, visits });
  }
}
