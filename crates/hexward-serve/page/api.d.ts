// The service's answers, as far as the page reads them. `/openapi.json` describes each field.

interface Identity {
  user: string;
  tenant: string;
  role: "agent" | "approver" | "admin";
}

interface Answerer {
  user: string;
  comment: string | null;
}

interface Approval {
  id: string;
  state: "waiting" | "approved" | "used" | "refused" | "expired" | "withdrawn";
  session: string;
  user: string;
  tool_name: string;
  tool_input: unknown;
  cwd: string;
  confined: boolean;
  needs: string;
  decision: Decision;
  digest: string;
  asked_at: string;
  expires_at: string;
  answered_by: Answerer | null;
  why_asked: string | null;
  why_withdrawn: string | null;
  risk: { level: "low" | "medium" | "high"; reasons: string[] } | null;
  diff: Diff | null;
}

interface Decision {
  level: number;
  reason: string;
  mode: string;
  chain: { level: number; action: string | null; matched_rule: string | null; reason?: string }[];
}

interface Diff {
  path: string;
  is_new_file: boolean;
  note: string | null;
  added: number;
  removed: number;
  hunks: DiffLine[][];
  is_complete: boolean;
}

interface DiffLine {
  old: number | null;
  new: number | null;
  text: string;
}

interface Run {
  id: string;
  session: string;
  user: string;
  command: string;
  started_at: string;
  seen_at: string;
  killed_by: string | null;
  approved_by: Answerer | null;
  end: {
    how: "exited" | "killed" | "timed_out" | "lost" | "failed";
    at: string;
    exit_code: number | null;
    reason: string | null;
  } | null;
}

interface Session {
  id: string;
  user: string;
  worktree: string;
  mode: string;
  opened_at: string;
  ended_at: string | null;
}

interface ChangingCall {
  call: string;
  command: string;
  session: string;
  worktree: string;
  ended_at: string;
  files: { path: string; change: string; inside: number }[];
  more_files: number;
}

interface Alert {
  id: string;
  session: string;
  kind: string;
  message: string;
  raised_at: string;
}

/** What `GET v1/NAME` lists. */
interface Lists {
  approvals: Approval[];
  runs: Run[];
  sessions: Session[];
  changes: ChangingCall[];
  alerts: Alert[];
}
