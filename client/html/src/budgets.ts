import type { PageData, Pool } from "./report";

/** The size of each pool in the firmware of ExecuTorch's example for this chip. */
const EXAMPLE_POOL_BYTES = 512 * 1024;

const TITLES = { program: "Program", methodPool: "Method pool", tempPool: "Temp pool" };

export interface Need {
  title: string;
  bytes: number;
  provenance: "exact" | "estimated" | "from the SDK";
  budget?: { bytes: number; name: "budget" | "example budget" };
}

export function needOf({ report, budgets }: PageData, pool: Pool): Need {
  const { bytes, provenance } = report.memory[pool];
  const need: Need = { title: TITLES[pool], bytes: Number(bytes), provenance: "estimated" };
  if (provenance === "PROVENANCE_EXACT") need.provenance = "exact";
  if (provenance === "PROVENANCE_REPORTED") need.provenance = "from the SDK";
  const given = budgets[pool];
  if (given !== undefined) need.budget = { bytes: given, name: "budget" };
  else if (pool !== "program") need.budget = { bytes: EXAMPLE_POOL_BYTES, name: "example budget" };
  return need;
}
