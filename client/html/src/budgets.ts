import type { PageData } from "./report";

/** The size of each pool in the firmware of ExecuTorch's example for this chip. */
const EXAMPLE_POOL_BYTES = 512 * 1024;

const TITLES = { methodPool: "Method pool", tempPool: "Temp pool" };

export interface Need {
  title: string;
  bytes: number;
  provenance: "exact" | "estimated" | "from the SDK";
  budget: { bytes: number; name: "budget" | "example budget" };
}

export function needOf({ report, budgets }: PageData, pool: keyof typeof TITLES): Need {
  const { bytes, provenance } = report.memory[pool];
  const given = budgets[pool];
  const budget: Need["budget"] =
    given === undefined
      ? { bytes: EXAMPLE_POOL_BYTES, name: "example budget" }
      : { bytes: given, name: "budget" };
  const need: Need = { title: TITLES[pool], bytes: Number(bytes), provenance: "estimated", budget };
  if (provenance === "PROVENANCE_EXACT") need.provenance = "exact";
  if (provenance === "PROVENANCE_REPORTED") need.provenance = "from the SDK";
  return need;
}
