export const LOOSENINGS = [];
