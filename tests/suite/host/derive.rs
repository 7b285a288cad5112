//! `#[derive(Value)]`.

use kenaz::prelude::*;
use ndarray::array;

use crate::support::on_every_target;

#[derive(Clone, Copy, Debug, PartialEq, Value)]
struct Vec2(f32, f32);

#[derive(Clone, Copy, Debug, PartialEq, Value)]
struct Tag;

#[derive(Clone, Copy, Debug, PartialEq, Value)]
struct Particle {
    position: Vec2,
    trail: [Vec2; 2],
    kind: (u8, bool),
    tag: Tag,
}

const PARTICLE: Particle =
    Particle { position: Vec2(1.0, 2.0), trail: [Vec2(3.0, 4.0), Vec2(5.0, 6.0)], kind: (7, true), tag: Tag };
const MOVED: Particle = Particle {
    position: Vec2(11.0, 22.0),
    trail: [Vec2(1.0, 2.0), Vec2(3.0, 4.0)],
    kind: (8, false),
    tag: Tag,
};

impl Vec2Val {
    fn plus(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }
}

fn step(p: ParticleVal, by: Vec2Val) -> ParticleVal {
    let kind = (p.kind.0 + 1, !p.kind.1);
    ParticleVal { position: p.position.plus(by), trail: [p.position, p.trail[0]], kind, ..p }
}

#[test]
fn a_nested_struct_is_a_parameter_a_result_and_a_state() {
    on_every_target(|target| {
        let (f, mut particle) = (compile_for(target, step)?, PARTICLE);
        assert_eq!(f.call(PARTICLE, Vec2(10.0, 20.0))?, MOVED);
        f.call_in_place(&mut particle, Vec2(10.0, 20.0))?;
        assert_eq!(particle, MOVED);
        Ok(())
    });
}

#[test]
fn arrays_of_structs_cross_both_ways() {
    on_every_target(|target| {
        let f = compile_for(target, |ps: Arr<ParticleVal>, by: Vec2Val| ps.map(|p| step(p, by)))?;
        let mut particles = vec![PARTICLE; 19];
        assert_eq!(f.call(&particles[..2], Vec2(10.0, 20.0))?, [MOVED; 2]);
        f.call_in_place(&mut particles, Vec2(10.0, 20.0))?;
        assert_eq!(particles, [MOVED; 19]);

        let turn = compile_for(target, |m: Arr<Arr<Vec2Val>>| m.t())?;
        let grid = array![[Vec2(1.0, 2.0), Vec2(3.0, 4.0)]];
        assert_eq!(turn.call(&grid)?, grid.t());
        assert_eq!(compile_for(target, |tags: Arr<TagVal>| tags.concat(tags))?.call(&[Tag; 2])?, [Tag; 4]);
        Ok(())
    });
}

#[test]
fn a_host_struct_is_a_constant_in_folds_loops_and_branches() {
    on_every_target(|target| {
        let f = compile_for(target, |vs: Arr<Vec2Val>| {
            let total = vs.reduce(Vec2(0.0, 0.0), Vec2Val::plus);
            let thrice = for_loop(3, Vec2(0.5, 0.5), |_, sum| sum.plus(total));
            select(vs.is_empty(), Vec2(-1.0, -1.0), thrice)
        })?;
        assert_eq!(f.call(&[Vec2(1.0, 2.0), Vec2(3.0, 4.0)])?, Vec2(12.5, 18.5));
        assert_eq!(f.call(&[])?, Vec2(-1.0, -1.0));
        Ok(())
    });
}

#[derive(Clone, Copy, Debug, PartialEq, Value)]
struct Point<T: Float, const N: usize> {
    coordinates: [T; N],
}

#[derive(Clone, Copy, Value)]
struct Both<V>(V, V)
where
    V: Value;

fn ends<T: Float, const N: usize>(points: Arr<PointVal<T, N>>) -> Both<PointVal<T, N>> {
    Both(points.at(0), points.at(points.len() - 1))
}

#[test]
fn structs_may_be_generic() {
    let points = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]].map(|coordinates| Point { coordinates });
    on_every_target(|target| {
        assert_eq!(compile_for(target, ends::<f64, 2>)?.call(&points)?, BothHost(points[0], points[2]));
        let sums = compile_for(target, |pairs: Arr<Both<Val<i32>>>| pairs.map(|Both(a, b)| Both(a + b, a)))?;
        assert_eq!(sums.call(&[BothHost(1, 2)])?, [BothHost(3, 1)]);
        Ok(())
    });
}

#[derive(Clone, Copy, Value)]
struct Swarm {
    positions: Arr<Vec2Val>,
    ages: Arr1<u32>,
    time: Val<i64>,
}

#[derive(Clone, Copy, Value)]
#[value(traced)]
struct World {
    swarm: Swarm,
}

#[test]
fn a_traced_struct_holds_arrays_through_loops_and_calls() {
    on_every_target(|target| {
        let f = compile_for(target, |world: World, steps: Val<i64>| {
            let age =
                |_, s: Swarm| Swarm { positions: s.positions.rev(), ages: s.ages + 1, time: s.time + 1 };
            World { swarm: for_loop(steps, world.swarm, age) }
        })?;
        let (a, b) = (Vec2(1.0, 2.0), Vec2(3.0, 4.0));
        let got =
            f.call(WorldHost { swarm: SwarmHost { positions: &[a, b], ages: &[5], time: 0 } }, 3)?.swarm;
        assert!(got.positions == [b, a] && got.ages == [8] && got.time == 3);

        let SwarmHost { mut positions, mut ages, mut time } = got;
        let swarm = SwarmHost { positions: &mut positions, ages: &mut ages, time: &mut time };
        f.call_in_place(WorldHost { swarm }, 1)?;
        assert!(positions == [a, b] && ages == [9] && time == 4);
        Ok(())
    });
}

#[test]
fn structs_cross_into_foreign_functions() {
    on_every_target(|target| {
        let f = compile_for(target, |swarm: Swarm| {
            let flip = foreign("flip", |v: Vec2Val| Vec2Val(v.1, v.0), |v| Vec2(v.1, v.0));
            let last = foreign("last", |s: Swarm| s.positions.at(s.time), |s| s.positions[s.time as usize]);
            flip.call(last.call(swarm))
        })?;
        let positions = [Vec2(1.0, 2.0), Vec2(3.0, 4.0)];
        assert_eq!(f.call(SwarmHost { positions: &positions, ages: &[], time: 1 })?, Vec2(4.0, 3.0));
        Ok(())
    });
}
