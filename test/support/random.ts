export function seededDraws(seed) {
  let state = Math.imul(seed + 1, 2654435761) >>> 0 || 1;
  const next = () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
  for (let warm = 0; warm < 8; warm++) next();
  const int = (count) => Math.floor(next() * count);
  return { int, chance: (share) => next() < share, pick: (items) => items[int(items.length)] };
}
