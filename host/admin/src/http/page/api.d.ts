// The parts of the JSON API that the page reads. Times are milliseconds since 1970.

export interface Status {
  name: string;
  phase: string;
  /** How it has ended. The page also puts its own words here, for a job that gives no answer. */
  outcome: "finished" | "stopped" | "failed" | "unreachable" | "not responding" | null;
  now: number;
  uptime_seconds: number;
  restarts: number;
  cluster: Cluster | null;
  completion: { share: number; seconds_left: number | null } | null;
  watermark: number | null;
  watermark_node: string | null;
  findings: Finding[];
  nodes: JobNode[];
  statements: { text: string; nodes: string[] }[];
  newest_checkpoint: { id: number; age_ms: number; is_restored: boolean } | null;
  checkpoints_completed: number;
  checkpoints_failed: number;
  last_checkpoint: Checkpoint | null;
  checkpoints: Checkpoint[];
}

export interface Cluster {
  group: string;
  partitions_in_all: number;
  partitions: {
    stage: string;
    index: number;
    phase: string;
    commits: number;
    state_bytes: number;
    waits_for: string | null;
  }[];
}

export interface Finding {
  level: "warning" | "note";
  kind: string;
  node: string | null;
  title: string;
  detail: string;
}

export interface JobNode {
  name: string;
  role: "source" | "operator" | "sink";
  type: string;
  summary: string;
  key: string[] | null;
  inputs: { stream: string; node: string; is_broadcast: boolean }[];
  streams: string[];
  instances: number;
  records_in: number;
  records_out: number;
  late: number;
  bad: number;
  backlog: number;
  rate_in: number;
  rate_out: number;
  busy: number;
  blocked: number;
  watermark: number | null;
  first_timer: number | null;
  state_bytes: number | null;
  guest: { hash: string; is_upgraded: boolean; seconds: number; memory_bytes: number } | null;
  counters: Record<string, number>;
  gauges: Record<string, number | null>;
  splits: { name: string; status: string; watermark: number | null; quiet_ms: number | null }[];
  split_count: number;
}

export interface Checkpoint {
  id: number;
  status: "running" | "complete" | "failed";
  started: number;
  duration_ms: number;
  pause_ms: number;
  bytes: number;
  new_bytes: number;
  error: string | null;
}

export interface Trend {
  times: number[];
  nodes: { name: string; rate_in: number[]; rate_out: number[]; watermark_lag_ms: (number | null)[] }[];
}

export interface Sample {
  records: { text: string; bytes: number; is_cut: boolean; is_retraction: boolean }[];
}

export interface HotKeys {
  records: number;
  distinct: number;
  keys: { key: string; share: number }[];
}

export interface KeyState {
  state: { state: string; key?: unknown; entry?: unknown; value: unknown }[];
}

export interface Errors {
  errors: {
    time: number;
    error: string;
    node?: string;
    record?: string;
    bytes?: number;
    is_cut?: boolean;
    place?: string | null;
  }[];
}

declare global {
  interface JSON {
    /** Not in every browser. */
    rawJSON?(text: string): unknown;
  }
}
