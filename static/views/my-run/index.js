/** @type {import("../../lib/types.js").Mount} */
export const mount = () => ({});
