type Vector = number[];

interface Marks {
  xyz: number[];
  intensity: number[];
  rgb: number[];
  aboveGround: number[];
}
interface Question extends Marks {
  request: number;
  scan: string;
  labels: number[];
  guess: number | null;
  isSpotCheck: boolean;
}
interface Selected extends Marks {
  selection: string;
  size: number;
}
interface Estimate {
  answers: number;
  checks: number;
  accuracy: number;
  low: number;
  high: number;
}
interface Reviewed {
  request: number;
  label: number;
  guess: number;
}

interface Layout {
  blocks: { size: number; low: Vector; high: Vector }[];
  bounds: Vector[];
  tall: number;
  hasIntensity: boolean;
  hasRgb: boolean;
  sensor: Vector | null;
}

interface TrainerState {
  doing: string;
  done: number;
  total: number;
  asks_more: boolean;
  finishing: boolean;
  error: string | null;
  output: string | null;
}

interface State {
  classes: string[];
  colours: string[];
  classesMayChange: boolean;
  answered: number;
  open: number;
  accuracy: Estimate[];
  version: string;
  scans: string[];
  coming: string[];
  trainer: TrainerState | null;
}
