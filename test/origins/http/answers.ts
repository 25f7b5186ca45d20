// Answers for a mock API to give.

export const rows = (...ids) => ids.map((id) => ({ id }));
/** Gives the answers in turn. A function among them may set headers. */
export const inTurn =
  (...answers) =>
  (request, response) => {
    const answer = answers.length > 1 ? answers.shift() : answers[0];
    return typeof answer === "function" ? answer(response, request) : answer;
  };
/** As `inTurn`, but a request that has been answered gets the same answer again. */
export function listing(...answers) {
  const [next, given] = [inTurn(...answers.map((answer) => () => answer)), new Map()];
  return (request, response) => {
    const key = `${request.url} ${request.body}`;
    if (!given.has(key)) given.set(key, next());
    return inTurn(given.get(key))(request, response);
  };
}
export const play = (answers) => (Array.isArray(answers) ? listing(...answers) : answers);
export const linked = (header, body) => (response) => response.setHeader("link", header) && body;
export const data = (paging, more) => ({ rowsPath: "data", paging, ...more });
