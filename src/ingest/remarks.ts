/** Something about a step's files that cannot make its table wrong, and that the user should hear of once. */
export interface Remark {
  readonly topic: string;
  readonly text: string;
}
